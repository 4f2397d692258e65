"""Shows how far long work has come, on standard error."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

import click

from runspan.cli import messages

_LONG_BYTES = 8 * 2**20
_EVERY_S = 5.0


@contextmanager
def reading(total: int) -> Iterator[Callable[[int], object]]:
    """Gives a function of the bytes newly read. A terminal gets a bar, and a pipe some lines."""
    if total > _LONG_BYTES and sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        # With no thread of its own to redraw it, the process is safe to fork.
        console = Console(stderr=True)
        with Progress(
            console=console, transient=True, redirect_stdout=False, auto_refresh=False
        ) as bar:
            task = bar.add_task("Reading", total=total)
            yield _now_and_then(0.1, lambda done: bar.update(task, completed=done, refresh=True))
        return

    def say(done: int) -> None:
        of_total = f" of {total / 1e6:.0f}" if total >= done else ""
        messages.say(f"read {done / 1e6:.0f} MB{of_total}")

    yield _now_and_then(_EVERY_S, say)


@contextmanager
def counting(words: str) -> Iterator[Callable[[int], object]]:
    """The same for work of unknown length. `words` has a place for the count."""
    if not sys.stderr.isatty():
        yield _now_and_then(_EVERY_S, lambda done: messages.say(words.format(done)))
        return

    def redraw(text: str) -> None:
        click.echo(f"\r\x1b[K{text}\r", err=True, nl=False)

    try:
        yield _now_and_then(0.1, lambda done: redraw(words.format(done)))
    finally:
        redraw("")


def _now_and_then(every_s: float, show: Callable[[int], object]) -> Callable[[int], None]:
    """Makes a function that adds to a count, and calls `show` at most every `every_s`."""
    done, due = 0, monotonic() + every_s

    def advance(size: int) -> None:
        nonlocal done, due
        done += size
        if monotonic() > due:
            due = monotonic() + every_s
            show(done)

    return advance
