"""Giving every picture a time of its own, and every field a frame of its own."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, pairwise

import av
import av.filter


def timed(pictures: Iterable[av.VideoFrame], step: Fraction) -> Iterator[av.VideoFrame]:
    """Yield the pictures with rising times: their own where those rise, else `step` ticks after the last."""
    last: Fraction | None = None
    for picture, following in pairwise(chain(pictures, [None])):
        assert picture is not None
        if last is None:
            last = Fraction(picture.pts or 0)
        elif picture.pts is not None and picture.pts > round(last):
            last = Fraction(picture.pts)
        elif following is not None and following.pts is not None and following.pts >= last + 2:
            last += min(step, (following.pts - last) / 2)  # One bad time must not push all later ones back.
        else:
            last += step
        picture.pts = int(last + Fraction(1, 2)) if last >= 0 else -int(Fraction(1, 2) - last)
        yield picture


def deinterlaced(pictures: Iterable[av.VideoFrame], parity: str, time_base: Fraction) -> Iterator[av.VideoFrame]:
    """Yield a frame for each field, timed in halves of `time_base`. `parity` is `tff`, `bff` or `auto`."""
    graph = av.filter.Graph()
    for index, picture in enumerate(pictures):
        if index == 0:
            source = graph.add_buffer(
                width=picture.width, height=picture.height, format=picture.format, time_base=time_base
            )
            bwdif = graph.add("bwdif", f"mode=send_field:parity={parity}:deint=all")
            graph.link_nodes(source, bwdif, graph.add("buffersink")).configure()
        graph.vpush(picture)
        yield from _ready(graph)
    if graph.configured:
        graph.vpush(None)
        yield from _ready(graph)


def _ready(graph: av.filter.Graph) -> Iterator[av.VideoFrame]:
    with suppress(BlockingIOError, EOFError):
        while True:
            yield graph.vpull()
