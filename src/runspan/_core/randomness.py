"""Random ids. They do not come from the shared generator, whose sequence is the application's."""

from __future__ import annotations

import random

from runspan._core import forks


class _Generator(random.Random):
    """A random generator that is seeded again in a forked child."""

    def after_fork(self) -> None:
        self.seed()


_generator = _Generator()
forks.watch(_generator)
random_bits = _generator.getrandbits


def random_hex(size: int) -> str:
    """An id of `size` bytes, which is never all zeros."""
    return (random_bits(8 * size) or 1).to_bytes(size, "big").hex()
