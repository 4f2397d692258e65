"""Ordinary prose that never repeats, so that no cache can flatter a figure."""

import itertools
import random

_WORDS = "The order left our store on Monday, and should reach you by 5 pm; see ticket 1142."
_PROSE = " ".join(random.Random(0).choices(_WORDS.split(), k=20_000))
_serial = itertools.count()


def prose(chars):
    serial = next(_serial)
    start = serial * 37 % (len(_PROSE) - chars)
    return f"{serial} {_PROSE[start : start + chars]}"[:chars]
