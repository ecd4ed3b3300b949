import cv2
import numpy as np
import pytest

from stabilize.core.frames import Frame, Layout
from stabilize.render.compose import compose, identity_mesh, rounded


def waves(x, y):
    return 0.5 + 0.2 * np.sin(0.31 * x + 0.11 * y) + 0.2 * np.cos(0.23 * y - 0.07 * x)


def painted(layout, at=(0, 0), gain=1.0):
    """Return a frame of the waves, moved by `at` luma pixels."""
    planes = []
    for across, down in layout.steps:
        y, x = np.mgrid[: -(-layout.height // down), : -(-layout.width // across)]
        values = gain * layout.peak * waves(x * across + at[0], y * down + at[1])
        planes.append(np.rint(values).astype(np.uint8 if layout.depth == 8 else np.uint16))
    return Frame(tuple(planes), 0.0)


def shifted(layout, at):
    return identity_mesh(layout.width, layout.height, 9, 13) + np.float32(at)


@pytest.mark.parametrize("seed", range(12))
def test_every_plane_lands_where_the_mesh_says(seed):
    random = np.random.default_rng(seed)
    width, height = random.integers(33, 150, 2).tolist()
    step = ((1, 1), (2, 1), (2, 2))[seed % 3]
    layout = Layout(width, height, depth=(8, 10)[seed % 2], chroma_step=step, alpha=seed > 8)
    at = random.uniform(-3, 3, 2)
    found = compose(painted(layout), layout, shifted(layout, at))
    for plane, truth in zip(found.planes, painted(layout, at).planes, strict=True):
        assert plane.dtype == truth.dtype
        assert np.abs(plane.astype(int) - truth)[5:-5, 5:-5].max() <= 0.02 * layout.peak


def test_a_rotation_agrees_with_lanczos():
    layout, turn = Layout(200, 120, "gray"), cv2.getRotationMatrix2D((90, 70), 7, 0.8)
    frame = painted(layout)
    found = compose(frame, layout, cv2.transform(shifted(layout, 0), turn)).planes[0]
    truth = cv2.warpAffine(frame.planes[0], turn, (200, 120), flags=cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP)
    assert np.abs(found.astype(int) - truth)[8:-8, 8:-8].max() <= 2


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (7, 2), (12, 5)])
def test_tiny_frames_and_wild_meshes_stay_inside_their_memory(size):
    layout = Layout(*size, "gray")
    mesh = np.random.default_rng(0).normal(0, 300, (9, 13, 2)).astype(np.float32)
    assert (compose(Frame((np.full(size[::-1], 77, np.uint8),), 0.0), layout, mesh).planes[0] == 77).all()


def test_a_donor_fills_the_border_at_the_frames_exposure():
    layout = Layout(160, 96, "rgb")
    donor = painted(layout, (-12, 0), gain=0.8), shifted(layout, (3, 0))
    found = compose(painted(layout), layout, shifted(layout, (-9, 0)), [donor])
    assert np.abs(np.array(found.planes, int) - painted(layout, (-9, 0)).planes).max() <= 2


def test_black_borders_are_the_layouts_own_black():
    layout = Layout(64, 48, depth=10)
    found = compose(painted(layout), layout, shifted(layout, (-10, 0)), black=True)
    assert [set(plane[:, :4].ravel()) for plane in found.planes] == [{64}, {512}, {512}]
    assert found.planes[0][:, 11:].min() > 90


def test_a_frame_that_does_not_move_is_not_resampled():
    layout = Layout(64, 48)
    frame = painted(layout)
    assert compose(frame, layout, shifted(layout, 0.001)) is frame


def test_a_donor_is_matched_in_its_shadows_and_in_its_sky():
    layout = Layout(160, 96, "gray", full_range=True)
    own = np.repeat(np.where(np.arange(96) < 30, 215, 60).astype(np.uint8)[:, None], 160, axis=1)
    donor = Frame((np.where(own > 100, 205, 45).astype(np.uint8),), 0), shifted(layout, (3, 0))
    found = compose(Frame((own,), 0), layout, shifted(layout, (-9, 0)), [donor])
    assert np.abs(found.planes[0].astype(int) - own).max() <= 2


def test_a_rounded_mesh_keeps_its_nodes_and_follows_a_wave_between_them():
    fine = identity_mesh(640, 360, 41, 31).copy()
    fine += 5 * np.sin(fine[..., ::-1] / (20, 50))
    found = rounded(fine[::2, ::2])
    assert np.array_equal(found[::2, ::2], fine[::2, ::2])
    assert np.abs(found - fine)[2:-2, 2:-2].max() < 0.1
