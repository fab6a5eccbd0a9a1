"""This decides whether a day's input has arrived."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta

from longtail.errors import InputError
from longtail.lake.runs import Lake
from longtail.readers.files import Found, find_files
from longtail.readers.survey import is_query

_QUIET = timedelta(minutes=1)
"""A file that changed more recently may still be growing, or be one of several."""


def awaited(sources: Sequence[str], lake: Lake, day: date) -> str | None:
    """Say what is still missing, or return None."""
    paths = [source for source in sources if not is_query(source)]
    if not paths:
        return None
    try:
        files = [file for path in paths for file in find_files(path)]
    except InputError as error:
        return str(error)
    if any(file.day for file in files):
        fresh, wanted = [file for file in files if file.day == day], f"no file is dated {day}"
    else:
        since = _last_read(lake, day)
        fresh = [file for file in files if _modified(file) > since]
        wanted = f"no file has changed since {since:%Y-%m-%d %H:%M} UTC"
    if not fresh:
        return wanted
    newest = max(fresh, key=_modified)
    if abs(datetime.now(UTC) - _modified(newest)) < _QUIET:
        return f"{newest.location} changed within the last minute"
    return None


def _modified(file: Found) -> datetime:
    return datetime.fromtimestamp((file.modified or 0) / 1e9, UTC)


def _last_read(lake: Lake, day: date) -> datetime:
    """Return when an earlier day's run last read the files, or the end of `day` if that is sooner."""
    starts = [request.started for run, request in lake.requests().items() if run.date < day]
    end = datetime.combine(day + timedelta(days=1), time(), UTC)
    return min(max(starts, default=datetime.min.replace(tzinfo=UTC)), end)
