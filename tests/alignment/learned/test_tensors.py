"""Batches of tensors, their gradients, and the learned modules."""

import numpy as np
import pytest
import torch

from stabilize.alignment.api import align
from stabilize.alignment.learned.modules import Aligner
from stabilize.alignment.learned.unrolled import unroll
from stabilize.alignment.rgbd.rigid import end_point_error
from stabilize.errors import InputError, OptionError
from stabilize.training.aligner.pairs import generated
from stabilize.training.aligner.task import AS_PUBLISHED
from stabilize.training.scenes.photos import load_photos
from stabilize.training.scenes.rgbd_world import PHOTO_PX
from tests.alignment import room
from tests.alignment.room import SMALL, error, motion, pair

SIZE = (80, 60)


def batch(*truths, dtype=torch.float32, **options):
    parts = zip(*(pair(truth, size=SIZE, **options) for truth in truths), strict=True)
    return [torch.tensor(np.array(part), dtype=dtype) for part in parts]


@pytest.mark.parametrize("method", ["lucas-kanade", "inverse-compositional", "robust", "learned"])
def test_a_batch_gives_each_pair_its_own_motion_and_verdict(method):
    truths = SMALL, motion((0.1, 0, 0.1), (5, 30, 0)), SMALL
    tensors = batch(*truths)
    tensors[2][2] = torch.tensor(room.shoot(SMALL, size=SIZE, seed=5)[0])
    found = align(*tensors, method=method)
    assert max(*error(found.transform[0], truths[0]), *error(found.transform[1], truths[1])) < 1.5
    assert found.converged.tolist() == [True, True, False]


def test_every_layout_of_tensors_gives_the_same_motion():
    first, first_depth, second, second_depth, camera = batch(SMALL)
    fx, fy, cx, cy = camera[0]
    expected = align(first, first_depth, second, second_depth, camera, start="identity").transform[0]
    for colour, depth in (
        (lambda grey: grey[:, None].expand(-1, 3, -1, -1), lambda depth: depth[:, None]),
        (lambda grey: (255 * grey[..., None]).round().byte().expand(-1, -1, -1, 3), lambda depth: depth),
        (lambda grey: grey.expand(3, -1, -1), lambda depth: depth[0]),
        (lambda grey: grey[0], lambda depth: depth[0].numpy()),
    ):
        views = colour(first), depth(first_depth), colour(second), depth(second_depth)
        found = align(*views, [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], start="identity").transform
        assert found.shape == ((4, 4) if views[1].ndim == 2 else (1, 4, 4))
        assert (found - expected).abs().max() < 1e-3


def test_a_tensor_mask_follows_the_object():
    box = motion((0.04, 0.02, 0)) @ room.BOX
    (*first, mask), (*second, _) = room.shoot(size=(320, 240)), room.shoot(SMALL, box=box, size=(320, 240))
    found = align(*map(torch.tensor, (*first, *second)), room.camera(320, 240), mask=torch.tensor(mask))
    assert max(error(found.transform, SMALL @ box @ np.linalg.inv(room.BOX))) < 1


@pytest.mark.parametrize("which", range(5))
def test_gradients_match_finite_differences(which):
    tensors = batch(SMALL, dtype=torch.float64)
    direction = torch.randn(tensors[which].shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    def outcome(amount):
        moved = [each + amount * direction if index == which else each for index, each in enumerate(tensors)]
        return align(*moved, start="identity").transform.sum()

    amount = torch.zeros((), dtype=torch.float64, requires_grad=True)
    outcome(amount).backward()
    assert amount.grad != 0
    assert float(amount.grad) == pytest.approx(float(outcome(1e-9) - outcome(-1e-9)) / 2e-9, rel=1e-2)


def test_bad_tensors_fail():
    *views, camera = batch(SMALL, SMALL)
    for index, bad, message in (
        (1, views[1].byte(), "8-bit"),
        (1, views[1].int(), "holds integers"),
        (1, views[1] * 1000, "implausible"),
        (3, views[3] * torch.tensor([1, 0])[:, None, None], "the second depth of pair 1 is empty"),
        (3, views[3][..., :40], "sizes differ"),
        (0, views[0].repeat(3, 1, 1), "batches differ"),
        (0, views[0] * torch.nan, "not finite"),
        (0, 4 * views[0] - 2, "black must be 0"),
    ):
        with pytest.raises((InputError, OptionError), match=message):
            align(*views[:index], bad, *views[index + 1 :], camera)


@pytest.fixture(scope="module")
def dynamic():
    return generated(12, torch.Generator().manual_seed(3), load_photos(side=PHOTO_PX, seed=3), object_share=0)


def epe_cm(transforms, pairs):
    return 100 * end_point_error(transforms, pairs.truth, pairs.first.depth, pairs.first.camera)


@torch.no_grad()
def test_untrained_modules_behave_like_the_classical_algorithm(dynamic):
    torch.manual_seed(0)
    first, second = (type(views)(*(each[::4] for each in views)) for views in dynamic[:2])
    plain, untrained = (unroll(first, second, AS_PUBLISHED, Aligner(m)).transforms[-1] for m in ("none", "ABC"))
    assert end_point_error(plain, untrained, first.depth, first.camera).median() < 0.003


def test_the_shipped_modules_beat_no_modules_on_new_dynamic_scenes(dynamic):
    views = *dynamic.first[:2], *dynamic.second[:2], dynamic.first.camera
    settings = {"method": "learned", "depth_term": False, "start": "identity"}
    learned, plain = (epe_cm(align(*views, modules=m, **settings).transform, dynamic) for m in (None, "none"))
    assert (learned / plain).log().mean().exp() < 0.7


@pytest.mark.parametrize("modules", ["A", "B", "C", "A+B", "A+B+C"])
def test_any_module_can_be_switched_off_for_arrays_too(modules):
    found, plain = (align(*pair(size=SIZE), method="learned", modules=each) for each in (modules, "none"))
    assert max(error(found.transform, SMALL)) < 0.5 and found.converged
    assert not np.array_equal(found.transform, plain.transform)
