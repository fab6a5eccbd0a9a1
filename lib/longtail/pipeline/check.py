"""`longtail check` says how the inputs will be read, and what is wrong with them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import compact, compacted, one_chunk, to_numpy
from longtail.compute.cluster import Cluster
from longtail.config import Config
from longtail.dataset.catalogs import catalog_of
from longtail.dataset.item_features import user_features
from longtail.errors import InputError
from longtail.feedback import Feedback
from longtail.history.rejects import is_out_of_scale, out_of_scale_rejects
from longtail.readers.cleaning import clean
from longtail.readers.dataframes import as_files
from longtail.readers.ids import ids_matching
from longtail.readers.infer.layout import Layout, Wide, blaming
from longtail.readers.infer.names import listed
from longtail.readers.infer.scale import Evidence, decide_feedback
from longtail.readers.infer.values import refuse_weightless, weight_of
from longtail.readers.items import Kind, read_catalog, read_users, refuse_unmatched
from longtail.readers.pins import pinned_settings
from longtail.readers.reading import Reading
from longtail.readers.settings import InputSettings
from longtail.readers.survey import InputFile, is_query, source_name, survey
from longtail.readers.tally import tally
from longtail.times import NO_TIME

SAMPLE_ROWS = 2_000_000
_FILES_DESCRIBED = 3
_MEANINGS = {"presence": "none; each row is one interaction", "likes": "likes and dislikes"}


@dataclass
class CheckReport:
    lines: list[str] = field(default_factory=list)
    usable: bool = True
    pins: dict[str, object] = field(default_factory=dict)
    """These `input.` settings pin the reading."""

    def add(self, label: str, text: str) -> None:
        self.lines.append(f"{label:<10}{text}")

    @contextmanager
    def noting_problems(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add("problem", str(error))
            self.usable = False


def check_inputs(
    ratings: Sequence[str],
    items: str | None,
    users: str | None,
    config: Config,
    cluster: Cluster,
    kept: Sequence[Reading] = (),
) -> CheckReport:
    """Look at each input, even if another has a problem. Only a table or a query starts Spark."""
    report, events = CheckReport(), None
    with report.noting_problems(), ExitStack() as stack:
        paths = [stack.enter_context(as_files(source, cluster, SAMPLE_ROWS)) for source in ratings]
        files = survey(paths, config.input, kept=kept)
        queries = {path: source_name(s) for path, s in zip(paths, ratings, strict=True) if is_query(s)}
        for file in files[:_FILES_DESCRIBED]:
            report.add("file", queries.get(file.name.rpartition("/")[0], file.name))
            for label, text in _describe(file.layout) if file.layout else [("rows", "none")]:
                report.add(label, text)
        if len(files) > _FILES_DESCRIBED:
            report.add("files", f"{len(files):,} in all")
        events = _examine(files, config.input, report)
        # One night of a lake may hold only guests or only returns. Its first night may not.
        if not kept:
            _refuse_useless(files[0].name, events, config.input)
    with report.noting_problems():
        if items:
            _attributes("item", items, events, config, cluster, report)
    with report.noting_problems():
        if users:
            _attributes("user", users, events, config, cluster, report)
    return report


def _describe(layout: Layout) -> Iterator[tuple[str, str]]:
    table, meaning = layout.table, _MEANINGS.get(layout.rule.meaning, layout.rule.meaning)
    yield "format", table.description
    if isinstance(layout, Wide):
        rows, columns = ("users", "items") if layout.users_in_rows else ("items", "users")
        yield rows, "rows, " + ("labelled" if layout.row_labels else "numbered from 1")
        yield columns, "columns, " + ("labelled" if any(table.names) else "numbered from 1")
        yield "value", meaning
        return
    labels = [repr(name) if name else f"column {index + 1}" for index, name in enumerate(table.header)]
    roles = {role: labels[index] for role, index in layout.roles.items()}
    yield "user", roles.pop("user", "none; every row is a guest's")
    yield (
        "item",
        roles.pop("item") + (f": lists, split at {layout.item_separator!r}" if layout.item_separator else ""),
    )
    yield "value", f"{roles.pop('value')}: {meaning}" if "value" in roles else meaning
    form = next(iter(layout.time_patterns), "ISO 8601 or counted from 1970")
    yield "time", f"{roles.pop('time')}: {form}" if "time" in roles else "none"
    if layout.reuses_order_ids:
        roles["order"] += ": counted for each user or day"
    yield from roles.items()
    if unused := [
        label for index, label in enumerate(labels) if index not in layout.roles.values() and label != "'-'"
    ]:
        yield "ignored", ", ".join(unused[:20]) + (", ..." if len(unused) > 20 else "")


def _sample(files: list[InputFile], report: CheckReport) -> list[tuple[Evidence, pa.Table, pa.Table]]:
    """Return the tally, the events and the rejects of each file at the start of the input."""
    read, rows, whole = [], 0, True
    for file in files:
        batches = []
        for batch in clean(file.layout) if file.layout and whole else ():
            if not (whole := rows < SAMPLE_ROWS):
                report.add(
                    "sample", "only the start of the input was read; the figures below describe that part"
                )
                break
            batches.append(batch)
            rows += len(batch.ratings) + 10 * len(batch.rejects)
        if file.layout and batches:
            events = compacted(pa.concat_tables(batch.ratings for batch in batches))
            evidence = Evidence(file.name, file.layout.rule.meaning, [tally(events)])
            read.append((evidence, events, pa.concat_tables(batch.rejects for batch in batches)))
    return read


def _examine(files: list[InputFile], settings: InputSettings, report: CheckReport) -> pa.Table:
    """Report on the rows, and return the usable events."""
    read, feedback = _sample(files, report), Feedback("implicit", 1.0, 1.0)
    if any(len(events) for _, events, _ in read):
        feedback = decide_feedback([evidence for evidence, _, _ in read], settings)
        what = "scale" if feedback.explicit else "values"
        report.add("feedback", f"{feedback.kind}, {what} {feedback.low:g} to {feedback.high:g}")
    good_parts, bad_parts = [], []
    for evidence, events, rejects in read:
        values = to_numpy(one_chunk(events["value"]))
        outside = is_out_of_scale(values, feedback)
        good_parts.append(events.filter(~outside & (feedback.explicit | (values != 0))))
        rejects = pa.concat_tables([rejects, out_of_scale_rejects(events, feedback)])
        bad_parts.append(rejects.append_column("file", pa.repeat(evidence.name, len(rejects))))
    good, bad = compacted(pa.concat_tables(good_parts)), pa.concat_tables(bad_parts)
    for label, text in _counts(good, feedback, settings):
        report.add(label, text)
    report.add("bad rows", f"{len(bad):,}")
    for counted in pc.value_counts(bad["reason"]).sort("descending", by="counts").to_pylist()[:10]:
        row = bad.filter(pc.equal(bad["reason"], counted["values"])).slice(0, 1).to_pylist()[0]
        where = f"row {row['row']}" + (f" of {row['file']}" if len(files) > 1 else "")
        report.add("", f"{counted['counts']:,} x {counted['values']}, such as {where}: {row['text'][:80]!r}")
    if len(bad) > settings.max_bad_share * (total := len(bad) + len(good)):
        raise InputError(
            f"{bad['file'][0]}: {len(bad):,} of {total:,} rows are bad, "
            f"more than input.max_bad_share = {settings.max_bad_share:g} allows"
        )
    if not len(good):
        raise InputError(f"{files[0].name}: has no usable ratings")
    report.pins = pinned_settings([file.layout for file in files if file.layout], feedback, settings)
    return good


def _refuse_useless(source: str, events: pa.Table, settings: InputSettings) -> None:
    refuse_weightless(source, compact(events["event"]).dictionary.to_pylist(), settings)
    if not len(_distinct(events, "user_id")) and not len(_distinct(events, "order_id")):
        raise InputError(
            f"{source}: has only guests' rows and no orders; "
            "set input.user_column, input.session_column or input.order_column"
        )


def _distinct(events: pa.Table, column: str) -> pa.Array:
    ids = compact(events[column]).dictionary
    return ids.filter(pc.not_equal(ids, ""))


def _counts(events: pa.Table, feedback: Feedback, settings: InputSettings) -> Iterator[tuple[str, str]]:
    users, items, orders = (len(_distinct(events, name)) for name in ("user_id", "item_id", "order_id"))
    yield "rows", f"{len(events):,} usable, of {users:,} users and {items:,} items"
    values = to_numpy(one_chunk(events["value"]))
    codes = "".join(f", written as {code:g}" for code in feedback.unrated)
    counts = {
        "guests": (ids_matching(one_chunk(events["user_id"]), "^$").sum(), " rows"),
        "returns": (0 if feedback.explicit else (values < 0).sum(), " rows"),
        "unrated": ((np.isnan(values) | np.isin(values, feedback.unrated)).sum(), f" rows{codes}"),
        "orders": (orders, ""),
    }
    yield from ((label, f"{count:,}{unit}") for label, (count, unit) in counts.items() if count)
    named = pc.value_counts(events["event"].cast(pa.string())).sort("descending", by="counts").to_pylist()
    for number, (name, count) in enumerate(pair.values() for pair in named[:20] if pair["values"]):
        yield "" if number else "events", f"{count:,} x {name}, weight {weight_of(name, settings):g}"
    times = pc.min_max(events["timestamp"].filter(pc.not_equal(events["timestamp"], NO_TIME))).as_py()
    if times["min"] is not None:
        first, last = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=t) for t in times.values())
        yield "period", f"{first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S} UTC"


def _attributes(
    kind: Kind, source: str, events: pa.Table | None, config: Config, cluster: Cluster, report: CheckReport
) -> None:
    name = source_name(source)
    table = (
        read_catalog(source, config.items, cluster)
        if kind == "item"
        else read_users(source, config.users, cluster)
    )
    report.add(f"{kind}s", f"{len(table):,} in {name}")
    if kind == "item":
        report.add("titles", f"{len(table) - table['title'].null_count:,}")
    with blaming(name):
        features = (
            catalog_of(table, config.items, config.rules.available_column).features
            if kind == "item"
            else user_features(table, config.users)
        )
    report.add(
        "features", f"{len(features.names):,}" + (f": {listed(features.names)}" if features.names else "")
    )
    if events is not None:
        rated = _distinct(events, f"{kind}_id")
        report.add(
            "matched", f"{refuse_unmatched(name, table[0], rated, kind):,} of {len(rated):,} rated {kind}s"
        )
