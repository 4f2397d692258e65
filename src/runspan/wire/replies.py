"""What every reader gives."""

from __future__ import annotations

from typing import Any


def read(holder: Any, *path: str) -> Any:
    """A field of a dict or an object, or None."""
    for name in path:
        holder = holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)
    return holder
