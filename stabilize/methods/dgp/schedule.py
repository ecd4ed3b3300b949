"""What every pass shares: which frames it sees, and how much each of them counts."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from typing import Protocol

from stabilize.core.rates import CLOCK_ERROR
from stabilize.motion.record import Kind, by_shot, with_followers


class Placed(Protocol):
    """Something that stands for one frame."""

    @property
    def shot(self) -> int: ...

    @property
    def time_s(self) -> float: ...


def pulls(k: int) -> list[float]:
    """Return, for each pass of a cycle, how far a frame moves towards the midpoint of its neighbours.

    The paper always goes all the way. That filter, (1/2, 0, 1/2), only flips the sign of shake that alternates
    every frame. Going half the way once, (1/4, 1/2, 1/4), removes such shake exactly.
    """
    return [0.5] + [1.0] * (k - 1)


def share_of_later(before: Placed, middle: Placed, after: Placed) -> float:
    """Return the later neighbour's weight in an interpolation at the middle frame's time."""
    share = (middle.time_s - before.time_s) / (after.time_s - before.time_s)
    return 0.5 if abs(share - 0.5) < CLOCK_ERROR / 4 else share


def taking_part[U](items: Iterable[U], kind: Callable[[U], Kind], *following: Kind) -> Iterator[tuple[int, U, list[U]]]:
    """Yield each frame that takes part: its shot's number, itself, and those of the `following` kinds after it."""
    for number, shot in enumerate(by_shot(items, kind)):
        for item, followers in with_followers(shot, lambda item: kind(item) in following):
            yield number, item, followers


def batched[U](items: Iterable[U], size: int) -> Iterator[list[U]]:
    """Yield lists of `size` items; the last may be shorter."""
    source = iter(items)
    while batch := list(islice(source, size)):
        yield batch


def windows[T: Placed](items: Iterable[T], reach: int = 1) -> Iterator[tuple[list[T], T, list[T]]]:
    """Yield each item between up to `reach` earlier and later ones of its own shot, all in order of time."""
    for _, shot in groupby(items, lambda item: item.shot):
        earlier: deque[T] = deque(maxlen=reach)
        waiting: deque[T] = deque()
        while True:
            while len(waiting) <= reach and (item := next(shot, None)) is not None:
                waiting.append(item)
            if not waiting:
                break
            middle = waiting.popleft()
            yield list(earlier), middle, list(waiting)
            earlier.append(middle)
