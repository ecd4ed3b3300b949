"""`stabilize.align`: two RGB-D views, as files, arrays or tensors."""

from functools import partial
from typing import Any

from stabilize.alignment.result import Alignment
from stabilize.alignment.rgbd.pair import align_pyramids
from stabilize.alignment.rgbd.surface import pyramid
from stabilize.alignment.settings import Settings
from stabilize.alignment.views import RgbdFrame, check_same_size, make_view, named_array


def align(
    first_rgb: Any,
    first_depth: Any,
    second_rgb: Any,
    second_depth: Any,
    camera: Any = None,
    *,
    depth_scale: float | None = None,
    mask: Any = None,
    **settings: Any,
) -> Alignment:
    """Find the rigid transform that takes points from the first camera to the second.

    Args:
        first_rgb, second_rgb: paths, or arrays (height, width[, 3]), or tensors, which may have a batch axis and their
            channels first. Integers, or floats from 0 to 1.
        first_depth, second_depth: paths, arrays (height, width), or tensors ([batch,] height, width). 0 is missing.
        camera: fx, fy, cx, cy in pixels, or a 3x3 matrix. Tensors may have one for each pair.
        depth_scale: the stored value of one metre. Floats are metres unless it is given.
        mask: nonzero on one object in the first view. The transform is then that object's.
        settings: any field of `Settings`: method, depth_term, start, size, modules, weights.

    Returns:
        An `Alignment`. From tensors its transform is a tensor ([batch,] 4, 4), differentiable in pictures, depths and
        camera; otherwise it is an array (4, 4).
    """
    chosen, pictures = Settings(**settings), (first_rgb, first_depth, second_rgb, second_depth)
    if any(hasattr(each, "requires_grad") for each in pictures):
        from stabilize.alignment.learned.tensors import align_tensors

        return align_tensors(pictures, camera, depth_scale, mask, chosen)
    first, second = pair_of_views(pictures, camera, depth_scale, mask, chosen.size)
    return align_pyramids(pyramid(first), pyramid(second), chosen)


def pair_of_views(
    pictures: Any, camera: Any, depth_scale: float | None, mask: Any, size: int
) -> tuple[RgbdFrame, RgbdFrame]:
    """Read and check colour, depth, colour, depth, each a path or an array."""
    roles = ("the first picture", "the first depth", "the second picture", "the second depth")
    arrays, names = zip(*map(named_array, pictures, roles, strict=False), strict=True)
    mask, mask_name = (None, None) if mask is None else named_array(mask, "the mask")
    checked = partial(make_view, camera=camera, size=size, depth_scale=depth_scale)
    first = checked(arrays[0], arrays[1], mask=mask, names=(*names[:2], mask_name))
    check_same_size(arrays[0].shape[:2], arrays[2].shape[:2], names[0], names[2])
    return first, checked(arrays[2], arrays[3], names=names[2:])
