"""FFmpeg's filters, as chains that pictures pass through."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
import av.filter


def chain_for(picture: av.VideoFrame, *filters: str, time_base: Fraction = Fraction(1)) -> av.filter.Graph:
    """Return a graph that takes pictures like this one through the filters, each written as `name=options`."""
    graph = av.filter.Graph()
    shape = f"video_size={picture.width}x{picture.height}:pix_fmt={picture.format.name}:time_base={time_base}"
    source = graph.add("buffer", f"{shape}:colorspace={int(picture.colorspace)}:range={int(picture.color_range)}")
    nodes = (graph.add(name, options) for name, _, options in (text.partition("=") for text in filters))
    graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()
    return graph


def filtered(picture: av.VideoFrame, *filters: str) -> list[av.VideoFrame]:
    """Return what the filters make of one picture."""
    graph = chain_for(picture, *filters)
    graph.vpush(picture)
    return list(ready(graph))


def ready(graph: av.filter.Graph) -> Iterator[Any]:
    """Yield the frames that a filter graph has finished."""
    with suppress(BlockingIOError, EOFError):
        while True:
            yield graph.pull()
