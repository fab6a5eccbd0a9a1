from typing import Literal

import pyarrow as pa
import pytest

from longtail.config import load_config, stored_config
from longtail.errors import InputError
from longtail.lake.upgrades import upgraded_settings
from longtail.outputs.kinds.base import ListKind
from longtail.outputs.kinds.registry import KINDS
from longtail.outputs.output import UNKNOWN_USER
from longtail.outputs.settings import ListSettings
from tests.pipeline.shop import ITEMS


class AlphabeticalSettings(ListSettings):
    kind: Literal["alphabetical"] = "alphabetical"


class Alphabetical(ListKind):
    settings: AlphabeticalSettings

    @property
    def output(self):
        return self.table_like(UNKNOWN_USER)

    def write(self, context):
        ids = context.ratings.items["ids"].filter(self.allowed_for_anyone(context))[: self.settings.n]
        rows = [{"rank": i, "item_id": id_, "score": -i, "source": "abc"} for i, id_ in enumerate(ids, 1)]
        self.output.file(context.run, 0).write_table(pa.Table.from_pylist(rows, self.output.schema))


def test_a_new_kind_is_a_class_and_a_line_in_the_registry(shop, monkeypatch):
    monkeypatch.setitem(KINDS, "alphabetical", f"{__name__}:Alphabetical")
    store = "--set stores.out.kind=files --set stores.out.path=export"
    shop.run(f"""--set lists.abc.kind=alphabetical --set "lists.abc.where=item.item_id > 'i01'" {store}""")
    assert [line.split()[1] for line in shop("show list abc").out.splitlines()[1:]] == ITEMS[2:12]
    assert list(shop.folder.glob("export/**/abc"))


@pytest.mark.parametrize(
    ("assignments", "cause"),
    [
        (
            "kind=similar half_life_days=3",
            "lists.x: half_life_days applies only to a list of the kind trending",
        ),
        ("kind=trending rest_nights=2", "lists.x: rest_nights applies only to a list of the kind for_user"),
        ("kind=audiance", "lists.x: expected one of the kinds for_user, buy_again, similar"),
        ("n=0", "lists.x.n: "),
    ],
)
def test_a_list_takes_only_the_settings_of_its_kind(assignments, cause):
    with pytest.raises(InputError, match=cause):
        load_config(assignments=[f"lists.x.{assignment}" for assignment in assignments.split()])


def test_stored_settings_of_other_kinds_are_dropped():
    stored = {"kind": "trending", "n": 5, "where": None, "by": [], "half_life_days": 2}
    stored |= {"exclude": None, "exclude_days": None, "rotate_after": None, "rest_nights": 3}
    stored |= {"control_share": 0, "control_model": "popular"}
    assert stored_config(upgraded_settings({"lists": {"hot": stored}})).lists["hot"].half_life_days == 2


def test_the_old_default_support_gives_way_and_a_chosen_one_stays():
    def support(rules):
        stored = {"rules": rules, "similarities": {"min_support": 2}}
        return stored_config(upgraded_settings(stored)).similarities.min_support

    assert (support({"repeats": False}), support({"min_users": 3})) == (None, 2)
