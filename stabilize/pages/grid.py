"""Where each video goes in a picture that holds them all, with room for a label above it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from numpy.typing import NDArray

from stabilize.options import check_range

LARGEST_PX = (4096, 2304)  # H.264 level 5.1, which hardware decoders reach
GAP_PX = 8  # between cells, so that compression does not carry one picture into the next
LABEL_SHARE = 1 / 20  # of a cell's width
SMALLEST_LABEL_PX = 20
SMALLEST_CELL_PX = 16
MAX_VIDEOS = 9
ONE_ROW = 3  # up to this many videos stand in a row, whatever their shape

Shape = tuple[float, float]
"""Width and height on screen, in square pixels."""


@dataclass(frozen=True)
class Box:
    """A rectangle of whole chroma samples: every figure is even."""

    x: int
    y: int
    width: int
    height: int

    def holding(self, shape: Shape) -> Box:
        """Return the largest box of a shape that fits in the middle of this one."""
        scale = min(self.width / shape[0], self.height / shape[1])
        width, height = (max(2 * round(side * scale / 2), 2) for side in shape)
        return Box(self.x + _even((self.width - width) / 2), self.y + _even((self.height - height) / 2), width, height)

    def part_of(self, plane: NDArray, step: int = 1) -> NDArray:
        """Return a view of this box in a plane that has a sample every `step` pixels."""
        return plane[self.y // step : (self.y + self.height) // step, self.x // step : (self.x + self.width) // step]


@dataclass(frozen=True)
class Grid:
    """Cells of one size, each under a strip for its label."""

    width: int
    height: int
    columns: int
    cells: tuple[Box, ...]
    label_px: int


def arrange(shapes: Sequence[Shape], *, labelled: bool, columns: int | None = None, size: int | None = None) -> Grid:
    """Return a grid whose cells have the largest video's shape, at most `size` pixels on the long side."""
    for name, value, least in (("columns", columns, 1), ("size", size, SMALLEST_CELL_PX)):
        if value is not None:
            check_range(name, value, least)
    count, (width, height) = len(shapes), max(shapes, key=lambda shape: shape[0] * shape[1])
    strip = width * LABEL_SHARE * labelled

    def room(across: int) -> float:
        down = ceil(count / across)
        spare = GAP_PX + SMALLEST_LABEL_PX * labelled
        return min((LARGEST_PX[0] / across - GAP_PX) / width, (LARGEST_PX[1] / down - spare) / (height + strip))

    columns = min(columns or (count if count <= ONE_ROW else max(range(1, count + 1), key=room)), count)
    scale = min(room(columns), 1, size / max(width, height) if size else 1)
    across, down = (max(_even(side * scale + 0.5), SMALLEST_CELL_PX) for side in (width, height))
    label_px = max(_even(strip * scale), SMALLEST_LABEL_PX) * labelled
    cells = tuple(
        Box(i % columns * (across + GAP_PX), label_px + i // columns * (label_px + down + GAP_PX), across, down)
        for i in range(count)
    )
    return Grid(cells[columns - 1].x + across, cells[-1].y + down, columns, cells, label_px)


def _even(length: float) -> int:
    return int(length) // 2 * 2
