"""Reading frames just ahead of what is to be done with them."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice


def with_neighbours[T, F](items: Iterable[T], frames: Iterator[F], reach: int) -> Iterator[tuple[T, dict[int, F]]]:
    """Yield each frame's item with the frames at most `reach` away, by how many frames later they are."""
    held: deque[F] = deque(maxlen=2 * reach + 1)
    read = 0
    for number, item in enumerate(items):
        for frame in islice(frames, number + reach + 1 - read):
            held.append(frame)
            read += 1
        yield item, dict(enumerate(held, read - len(held) - number))
    next(frames, None)  # A clip says at its end what is wrong with it.
