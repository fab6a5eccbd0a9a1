"""The page of all settings, from their classes."""

import inspect
import json
from collections.abc import Iterator
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from longtail.config import OPERATIONAL, Config, sections
from longtail.settings import Section

_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}
_INTRODUCTION = """\
# Configuration

No setting is required. `longtail init` writes two commented examples, `conf/laptop.toml` and
`conf/cluster.toml`. This page is generated: `longtail settings > docs/configuration.md`.

```sh
longtail run ratings.csv --out lake --conf conf/laptop.toml --set serve.n=20 --set train.models=ials,ease
```

Each layer overrides those before it, key by key. A list is replaced whole.

1. The defaults below.
2. `LAKE/tuned.toml`, if `longtail tune` has written one. Delete it to return to the defaults. A command that
   names no ratings goes on with an existing run, and starts from that run's settings instead.
3. Each `--conf FILE`, in the order given.
4. Each `--set KEY=VALUE`, in the order given.

A model setting in your own file therefore wins over its tuned value.

In `--set`, a list is `a,b,c`, a value that starts with `[`, `{{` or a quote is read as TOML, and an empty
value unsets a setting whose default is unset. An unknown key exits 2 and names the nearest known one.
Relative paths start from the working directory.

Changing a setting starts a new run, except in the sections {operational}.
"""


def settings_page() -> str:
    operational = ", ".join(f"`{name}`" for name in sorted(OPERATIONAL))
    lines = [_INTRODUCTION.format(operational=operational)]
    for name, section in sections():
        if rows := list(_rows(section)):
            kind = section.model_fields.get("kind") if name.endswith(".NAME") else None
            title = f"`[{name}]`" if name else "Top level"
            lines.append(f'## {title}, `kind = "{kind.default}"`\n' if kind else f"## {title}\n")
            if section.__doc__:
                lines.append(inspect.cleandoc(section.__doc__) + "\n")
            lines += ["| Setting | Default | Allowed | Meaning |", "|---|---|---|---|", *rows, ""]
    return "\n".join(lines).rstrip()


def _rows(section: type[Section]) -> Iterator[str]:
    for key, field in section.model_fields.items():
        is_table = isinstance(field.annotation, type) and issubclass(field.annotation, Section)
        if not is_table and key != "kind" and (section is not Config or key not in ("stores", "lists")):
            meaning = " ".join((field.description or "").split())
            cells = (f"`{key}`", _default(field), _allowed(field), meaning)
            yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return "unset" if value is None else f"`{json.dumps(value)}`"


def _allowed(field: FieldInfo) -> str:
    kinds = (field.annotation, *get_args(field.annotation))
    choices = [f"`{choice}`" for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    bounds = [
        f"{words} {getattr(limit, name):,}"
        for limit in field.metadata
        for name, words in _BOUNDS.items()
        if hasattr(limit, name)
    ]
    return ", ".join(choices + bounds)
