"""How long a traced night would take on many cores.

A stage starts when all that it followed has ended, and its tasks go to the cores that are free first, as
Spark hands them out. Storage is taken to keep up, and a task to last as long as it did in the trace.
"""

import heapq
import json
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Trace:
    parts: list[dict[str, Any]] = field(default_factory=list)
    """Each is a stage or some work of the driver, and names the parts that it followed."""
    start_seconds: float = 0.0
    """Workers take this long to start and import."""
    stage_seconds: float = 0.0
    """A stage of one empty task takes this long."""
    task_seconds: float = 0.0
    """An empty task keeps a core for this long."""

    def add(self, label: str, after: list[int], driver: float = 0.0, tasks: list[float] | None = None) -> int:
        self.parts.append({"label": label, "after": after, "driver": driver, "tasks": tasks or []})
        return len(self.parts) - 1

    def save(self, file: Path) -> None:
        file.write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, file: Path) -> "Trace":
        return cls(**json.loads(file.read_text()))

    def ends(self, cores: int) -> list[float]:
        """Return when each part would end."""
        followers, missing = defaultdict(list), [len(part["after"]) for part in self.parts]
        for number, part in enumerate(self.parts):
            for earlier in part["after"]:
                followers[earlier].append(number)
        ready = [(self.start_seconds, number) for number, count in enumerate(missing) if not count]
        free, ends = [0.0] * cores, [0.0] * len(self.parts)
        while ready:
            start, number = heapq.heappop(ready)
            part = self.parts[number]
            start = end = start + part["driver"] + self.stage_seconds * bool(part["tasks"])
            for seconds in part["tasks"]:
                done = max(free[0], start) + seconds + self.task_seconds
                heapq.heapreplace(free, done)
                end = max(end, done)
            ends[number] = end
            for follower in followers[number]:
                missing[follower] -= 1
                if not missing[follower]:
                    heapq.heappush(ready, (max(ends[n] for n in self.parts[follower]["after"]), follower))
        return ends

    def projection(self, cores: int) -> dict[str, Any]:
        """Return the seconds on one core and on these, and the parts that the night waits for longest."""
        ends, waits = self.ends(cores), Counter[str]()
        number = ends.index(max(ends))
        while after := self.parts[number]["after"]:
            earlier = max(after, key=ends.__getitem__)
            waits[self.parts[number]["label"].partition(",")[0]] += ends[number] - ends[earlier]
            number = earlier
        # One core is charged for no stage and no task, as it would need few.
        alone = self.start_seconds + sum(part["driver"] + sum(part["tasks"]) for part in self.parts)
        return {
            "stages": sum(bool(part["tasks"]) for part in self.parts),
            "seconds on one core": alone,
            f"seconds on {cores} cores": max(ends),
            "speed-up": alone / max(ends),
            "waits for": dict(waits.most_common(12)),
        }
