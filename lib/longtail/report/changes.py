"""Which items get the most places, and what has changed since the previous run."""

from dataclasses import dataclass

from longtail.lake.results import Manifest
from longtail.lake.runs import Lake
from longtail.outputs.differences import Difference, changed_settings, count_places
from longtail.outputs.lookup import Lookup
from longtail.outputs.output import RECOMMENDATIONS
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

    most_placed: list[Placed]
    is_compared: bool
    """Whether the previous run is still kept."""
    risen: list[Placed]
    fallen: list[Placed]
    settings: list[tuple[str, object, object]]


def changes(lake: Lake, lookup: Lookup, manifest: Manifest) -> Changes:
    counted = sorted(count_places(RECOMMENDATIONS, lookup.run).items(), key=lambda row: (-row[1], row[0]))
    most_placed = [Placed(short_title(lookup, item), places) for item, places in counted[:_MOST_PLACED]]
    previous = lake.run(manifest.gate.compared_with) if manifest.gate.compared_with else None
    if not (previous and (then := previous.manifest)):
        return Changes(most_placed, False, [], [], [])
    moved, earlier = Difference(previous, lookup.run).places_by_item(RECOMMENDATIONS), Lookup(previous)
    risen = [Placed(short_title(lookup, item), now, old) for item, old, now in moved[:_MOVERS] if now > old]
    fallen = [
        Placed(short_title(earlier, item), now, old) for item, old, now in moved[::-1][:_MOVERS] if now < old
    ]
    configs = ({name: own.config.get(name) for name in _SHOWN_SECTIONS} for own in (then, manifest))
    return Changes(most_placed, True, risen, fallen, list(changed_settings(*configs)))
