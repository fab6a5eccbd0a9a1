"""Bringing a stored ledger of format 2 to today's shape. Nothing is written until the next transaction."""

from typing import Any

from longtail.history.feeds import feed_of

Record = dict[str, Any]

# Format 2 said why a delivery is in its state only in words. These are their beginnings and endings.
_CAUSES = {
    "decided by hand": "by hand",
    "--force": "force",
    "the gate refused": "gate",
    "was rolled back": "rollback",
    "was made live again": "made live",
    "(input.history)": "replaced",
    "replaced by delivery": "corrected",
}


def from_format_2(ledger: Record) -> Record:
    deliveries = ledger.get("deliveries", [])
    for delivery in deliveries:
        reason, revises = delivery.get("reason", ""), delivery.get("revises")
        causes = (
            cause for words, cause in _CAUSES.items() if reason.startswith(words) or reason.endswith(words)
        )
        delivery["cause"] = next(causes, "received" if delivery.get("state") == "waiting" else "audit")
        delivery["table_id"] = "" if delivery.get("is_table") else None
        delivery["feed"] = deliveries[revises - 1]["feed"] if revises else feed_of(delivery["name"])
    return ledger | {"format": 3}
