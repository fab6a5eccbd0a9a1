"""Every check, the settings that follow from them, and the one function that makes them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import Field, create_model, field_validator

from longtail.checks import accounts, ids, lists, models, removals, rows, rule_files, shuffling, unusual
from longtail.checks.check import Check
from longtail.checks.subjects import Subject
from longtail.lake.results import Finding, Level
from longtail.settings import Section

CHECKS = (
    rows.copied_rows,
    rows.lost_times,
    rows.stuck_values,
    rows.stuck_item,
    ids.swapped_ids,
    ids.changed_user_ids,
    ids.changed_item_ids,
    shuffling.shuffled_items,
    accounts.random_accounts,
    accounts.pushed_item,
    removals.lost_rows,
    removals.lost_pairs,
    removals.lost_users,
    unusual.volume,
    unusual.new_users,
    unusual.new_items,
    unusual.event_names,
    unusual.top_item,
    unusual.top_user,
    unusual.guests,
    rule_files.listed_items,
    rule_files.available_items,
    rule_files.lost_blocks,
    models.model_scores,
    models.personal_places,
    models.quality,
    lists.list_errors,
    lists.lost_list,
    lists.list_size,
    lists.list_variety,
    lists.list_change,
    lists.unlisted_items,
)


class _Levels(Section):
    enabled: bool = True
    """Off, only the checks for errors and for scores that are not finite are made."""
    levels: dict[str, Level] = Field(default_factory=dict)
    """`fail`, `warn` or `off`, by the id of a [check](checks.md), as in `gate.levels.volume = "fail"`."""

    @field_validator("levels")
    @classmethod
    def _name_checks(cls, levels: dict[str, Level]) -> dict[str, Level]:
        known = [check.id for check in CHECKS]
        for name in levels.keys() - known:
            raise ValueError(f"there is no check {name}; the checks are {', '.join(known)}")
        return levels

    def level_of(self, check: Check) -> Level:
        return self.levels.get(check.id, check.level) if self.enabled or check.is_essential else "off"


_LIMITS: dict[str, Any] = {
    limit.name: (float, Field(limit.default, ge=0, le=limit.at_most, description=limit.meaning))
    for check in CHECKS
    for limit in check.limits
}
if TYPE_CHECKING:
    GateSettings = _Levels
else:
    GateSettings = create_model(
        "GateSettings", __base__=_Levels, __doc__="The levels and the limits of the checks.", **_LIMITS
    )


def judge(subject: Subject, settings: GateSettings, checks: Sequence[Check] = CHECKS) -> list[Finding]:
    """Make each check that is about this kind of subject."""
    findings = []
    for check in checks:
        if not isinstance(subject, check.subject) or (level := settings.level_of(check)) == "off":
            continue
        limits = {limit.name: getattr(settings, limit.name) for limit in check.limits}
        if outcome := check.test(subject, *limits.values()):
            named = ", ".join(f"gate.{name} = {value:g}" for name, value in limits.items())
            findings.append(
                Finding(
                    name=f"{subject.label}: {check.id}" if subject.label else check.id,
                    check=check.id,
                    subject=subject.kind,
                    about=subject.label,
                    level=level,
                    passed=outcome.passed,
                    figures=outcome.figures + (f" ({named})" if named and outcome.passed is False else ""),
                )
            )
    return findings
