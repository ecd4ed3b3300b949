"""Giving every picture a time of its own, and every field a frame of its own."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, pairwise
from math import floor
from typing import Any

import av

from stabilize.video.filters import chain_for, ready

HALF = Fraction(1, 2)


def timed(pictures: Iterable[av.VideoFrame], step: Fraction, *, keep: bool = True) -> Iterator[av.VideoFrame]:
    """Yield the pictures with rising times: their own, to `keep`, where those rise; else `step` ticks apart."""
    last: Fraction | None = None
    for picture, following in pairwise(chain(pictures, [None])):
        assert picture is not None
        own, after = (each.pts if keep and each else None for each in (picture, following))
        room = 0 if last is None or after is None else after - last
        if last is None:
            last = Fraction(own or 0)
        elif own is not None and own > last + HALF and not 2 <= room < own - last:
            last = Fraction(own)
        else:  # One bad time, early or late, must not move all those after it.
            last += min(step, Fraction(room, 2)) if room >= 2 else step
        picture.pts = floor(last + HALF)
        yield picture


def deinterlaced(pictures: Iterable[av.VideoFrame], parity: str, time_base: Fraction) -> Iterator[av.VideoFrame]:
    """Yield a frame for each field, timed in halves of `time_base`. `parity` is `tff`, `bff` or `auto`."""
    graph = None
    for picture in pictures:
        graph = graph or chain_for(picture, f"bwdif=mode=send_field:parity={parity}:deint=all", time_base=time_base)
        graph.vpush(picture)
        yield from ready(graph)
    if graph:
        graph.vpush(None)
        yield from ready(graph)


def fraction(ratio: Any) -> Fraction:
    """Return one of PyAV's ratios, whose type depends on its version. An unset one is 0."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def exact_rate(fps: float) -> Fraction:
    """Return a rate as a fraction, reading 29.97 and its kin as the NTSC rates that they stand for."""
    ntsc = Fraction(round(fps) * 1000, 1001)
    return ntsc if fps != round(fps) and abs(fps - ntsc) < 0.005 else Fraction(fps).limit_denominator(1000)
