"""Which runs a reader wants: by their age, their session and their labels."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from runspan.privacy.gate import hash_session
from runspan.texts import as_text
from runspan.traces.run import Run

_UNITS_S = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def moment_ns(since: datetime | str | None) -> int:
    """A time with no zone is local. None is the beginning of time."""
    if since is None:
        return 0
    if isinstance(since, datetime):
        return round(since.timestamp() * 1e6) * 1000
    if not isinstance(since, str):
        raise TypeError(f"since must be a datetime or text, not {type(since).__name__}")
    if ago := re.fullmatch(r"(\d{1,9})\s*([mhdw])", since):
        return time.time_ns() - int(ago[1]) * _UNITS_S[ago[2]] * 10**9
    try:
        return moment_ns(datetime.fromisoformat(since.replace("Z", "+00:00")))
    except (ValueError, OverflowError):
        raise ValueError("give a date such as 2026-05-01, or an age such as 7d") from None


def is_of_session(run: Run, session: str) -> bool:
    """Either of the two may be the hash."""
    own = run.session
    return own is not None and (
        own in (session, hash_session(session)) or hash_session(own) == session
    )


def has_labels(run: Run, labels: Mapping[str, Any]) -> bool:
    """A command line and some back ends have only text, so 3 and "3" are the same."""
    own = run.labels
    return all(
        name in own and (own[name] == value or as_text(own[name]) == as_text(value))
        for name, value in labels.items()
    )
