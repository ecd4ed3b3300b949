"""`python -m stabilize.warm_up`: compile the kernels of `run` now, so that no clip has to wait for them."""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.api.run import run
from stabilize.core.frames import Frame, Layout
from stabilize.core.geometry import Geometry
from stabilize.methods import guided
from stabilize.motion.record import Motion
from stabilize.motion.rows import fitted
from stabilize.networks import store
from stabilize.networks.deblurrer_cells import DONORS
from stabilize.networks.frozen_deblurrer import load_deblurrer
from stabilize.options import Options
from stabilize.render.compose import compose, identity_mesh
from stabilize.render.deblur.restore import restored
from stabilize.video import write_rgb

WIDTH, HEIGHT, FRAMES = 320, 180, 12
SHAKE_PX = 8
LATE_ONLY = "--late-only"


def compile_late_kernels() -> None:
    """Compile the kernels that a run needs last, which a second core can do while the first does the others."""
    layout = Layout(WIDTH, HEIGHT, "gray")
    geometry, options = Geometry(layout), Options()
    _compose(depth=8)
    thumbnail = np.zeros((geometry.size[1] // 2, geometry.size[0] // 2), np.uint8)
    list(guided.plan([Motion(n / 30, "moved", np.eye(3), 1.0, thumbnail) for n in range(3)], layout, 30, options))
    centres = geometry.centres(*geometry.regions[::-1])
    fitted(centres, np.ones(centres.shape[:2]), np.zeros(centres.shape[:2]), centres, turned=False)
    sharp = next(_shaky_pictures())[..., 0].copy()
    donors = [(Frame((sharp,), 0), np.zeros(geometry.nodes.shape, np.float32))] * DONORS
    restored(Frame((cv2.blur(sharp, (5, 1)),), 1), donors, layout, load_deblurrer(store.locate(None, "deblurrer")))


def compile_kernels() -> None:
    """Stabilize a generated clip, at another size too, and compose a frame of deeper samples."""
    with TemporaryDirectory() as folder:
        write_rgb(Path(folder, "shaky.mp4"), _shaky_pictures(), fps=30)
        run(Path(folder, "shaky.mp4"))
        run(Path(folder, "shaky.mp4"), Path(folder, "small.mp4"), size=(WIDTH // 2, HEIGHT // 2), end=0.1)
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
