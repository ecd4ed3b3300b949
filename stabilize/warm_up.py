"""`python -m stabilize.warm_up`: compile the kernels of `run` now, so that no clip has to wait for them."""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core import pyramid
from stabilize.core.frames import Frame, Layout
from stabilize.core.resampling import REPLACE, paint
from stabilize.render.compose import compose, identity_mesh

WIDTH, HEIGHT, FRAMES = 320, 180, 12
SHAKE_PX = 8
LATE_ONLY = "--late-only"


def compile_late_kernels() -> None:
    """Compile the largest kernels that a run needs last, which a second core can do while the first does the others."""
    level, still = np.zeros((16, 16), np.float32), np.zeros((2, 2, 2), np.float32)
    paint(level.copy(), level, still, np.full((1, 1), REPLACE, np.uint8), peak=1, feather_px=1.0)
    pyramid.evidence(level, level, pyramid.WIDE_CELL_PX)
    _compose(depth=8)


def compile_kernels() -> None:
    """Stabilize a generated clip, and compose a frame of deeper samples."""
    from stabilize.api.run import run  # The second core has no time for these.
    from stabilize.video import write_rgb

    with TemporaryDirectory() as folder:
        write_rgb(Path(folder, "shaky.mp4"), _shaky_pictures(), fps=30)
        run(Path(folder, "shaky.mp4"))
    _compose(depth=10)


def _shaky_pictures() -> Iterator[NDArray[np.uint8]]:
    """Yield a clip that has every fault, so that every step has work: shake, bent rows, and some blurred frames."""
    random = np.random.default_rng(0)
    scene = cv2.resize(random.integers(0, 256, (HEIGHT // 3, WIDTH // 3, 3), np.uint8), (WIDTH, HEIGHT))
    for number in range(FRAMES):
        where = identity_mesh(WIDTH, HEIGHT, HEIGHT, WIDTH) + random.uniform(0, SHAKE_PX, 2).astype(np.float32)
        where[..., 0] += np.sin(np.linspace(0, 6, HEIGHT) + 2 * number)[:, None] / 2
        picture = cv2.remap(scene, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)  # type: ignore[call-overload]
        yield cv2.blur(picture, (5 if number % 4 == 2 else 1, 1)).astype(np.uint8)


def _compose(depth: int) -> None:
    layout, mesh = Layout(WIDTH, HEIGHT, "gray", depth), identity_mesh(WIDTH, HEIGHT, 17, 17)
    frame, donor = (Frame((np.ones((HEIGHT, WIDTH), np.uint8 if depth == 8 else np.uint16),), t) for t in (0, 1))
    compose(frame, layout, mesh + SHAKE_PX, [(donor, mesh)])


if __name__ == "__main__":
    if sys.argv[1:] == [LATE_ONLY]:
        compile_late_kernels()
    else:
        compile_kernels()
