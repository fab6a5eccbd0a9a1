"""Which items get the most places, and what has changed since the previous run."""

from collections.abc import Sequence
from dataclasses import dataclass

from longtail.lake.results import Manifest
from longtail.lake.runs import Lake
from longtail.outputs.differences import Difference, changed_settings, count_places
from longtail.outputs.lookup import Lookup
from longtail.outputs.output import RECOMMENDATIONS, outputs_of
from longtail.report.samples import short_title

_MOST_PLACED, _MOVERS = 10, 5
# The settings of the others change no list, and those of a store may name a place that is not for all to see.
_SHOWN_SECTIONS = ("lists", "rules", "serve", "similarities", "train", "models", "history")


@dataclass(frozen=True)
class Placed:
    title: str
    places: int
    before: int = 0


@dataclass(frozen=True)
class Changes:
    """The items are those of `recommendations`."""

    stand_ins: set[str]
    """These tables hold the rows of other lists for unknown users."""
    most_placed: list[Placed]
    risen: Sequence[Placed] = ()
    fallen: Sequence[Placed] = ()
    settings: Sequence[tuple[str, object, object]] = ()


def changes(lake: Lake, lookup: Lookup, manifest: Manifest) -> Changes:
    """Nothing is compared if the previous run is no longer kept."""
    stand_ins = {output.name for output in outputs_of(lookup.run) if output.stands_in_for}
    counted = sorted(count_places(RECOMMENDATIONS, lookup.run).items(), key=lambda row: (-row[1], row[0]))
    most_placed = [Placed(short_title(lookup, item), places) for item, places in counted[:_MOST_PLACED]]
    previous = lake.run(manifest.gate.compared_with) if manifest.gate.compared_with else None
    if not (previous and (then := previous.manifest)):
        return Changes(stand_ins, most_placed)
    moved, earlier = Difference(previous, lookup.run).places_by_item(RECOMMENDATIONS), Lookup(previous)
    risen = [Placed(short_title(lookup, item), now, old) for item, old, now in moved[:_MOVERS] if now > old]
    fallen = [
        Placed(short_title(earlier, item), now, old) for item, old, now in moved[::-1][:_MOVERS] if now < old
    ]
    configs = ({name: own.config.get(name) for name in _SHOWN_SECTIONS} for own in (then, manifest))
    return Changes(stand_ins, most_placed, risen, fallen, list(changed_settings(*configs)))
