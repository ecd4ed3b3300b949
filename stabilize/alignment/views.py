"""RGB-D pictures: reading them, checking them and reducing them to the size that is aligned."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.alignment.rgbd.rigid import resize_camera
from stabilize.alignment.settings import MIN_SIDE_PX
from stabilize.errors import InputError, OptionError

Image = NDArray[Any]  # float32, which OpenCV's signatures do not say

PLAUSIBLE_DEPTH_M = (0.1, 50.0)  # for a picture's median
PLAUSIBLE_FIELD_DEG = (2.0, 160.0)
MIN_DEPTH_PIXELS = 30  # at the working size
EDGE_SHARE = 0.04  # depths that spread by more than this share of their mean lie on different surfaces
NEGATIVE_SHARE = 0.3  # of white: noise may dip below black, but not as far as a picture centred on zero
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class NoDepthError(InputError):
    """A picture has too little depth to align. In a sequence, only its own pairs fail."""


@dataclass(frozen=True)
class RgbdFrame:
    """One view of a scene: its brightness, its depth and the camera that took them."""

    grey: Image  # (height, width), 0 to 1
    depth: Image  # (height, width), metres, 0 where missing
    camera: NDArray[np.float64]  # fx, fy, cx, cy
    mask: NDArray[np.bool_] | None = None  # the object to follow

    @property
    def followed_depth(self) -> Image:
        """The depth of the points whose motion is wanted."""
        return self.depth if self.mask is None else self.depth * self.mask

    def resized(self, height: int, width: int) -> RgbdFrame:
        """Return the view averaged down. Holes take no part, and depth is never averaged across an edge."""
        if (height, width) == self.grey.shape:
            return self

        def mean(image: NDArray[Any]) -> Image:
            return np.asarray(cv2.resize(image.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA))

        known = np.maximum(mean(self.depth > 0), 1e-6)
        depth = mean(self.depth) / known
        on_edge = mean(self.depth**2) / known > (1 + EDGE_SHARE**2) * depth**2
        middle = cv2.resize(self.depth, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        camera = resize_camera(self.camera, width / self.grey.shape[1], height / self.grey.shape[0])
        mask = None if self.mask is None else mean(self.mask) > 0.5
        return RgbdFrame(mean(self.grey), np.where(on_edge, middle, depth), camera, mask)

    def halved(self) -> RgbdFrame:
        """Return the next level of a pyramid."""
        return self.resized(*((side + 1) // 2 for side in self.grey.shape))


def working_shape(shape: Sequence[int], size: int) -> tuple[int, int]:
    """Return the height and width at which a picture is aligned: no larger than its own."""
    factor = min(1.0, max(size / max(shape), MIN_SIDE_PX / min(shape)))
    return round(shape[0] * factor), round(shape[1] * factor)


def make_view(
    colour: NDArray[Any],
    depth: NDArray[Any],
    camera: Any,
    *,
    size: int,
    depth_scale: float | None = None,
    mask: NDArray[Any] | None = None,
    names: Sequence[object] = ("the picture", "the depth", "the mask"),
) -> RgbdFrame:
    """Check a picture and its depth, and return them at the working size. Errors call the arrays by `names`."""
    grey, metres = to_grey(colour, names[0]), _to_metres(depth, depth_scale, names[1])
    if mask is not None:
        mask = _to_mask(mask)
    for other, name in zip((metres, mask), names[1:], strict=False):
        if other is not None:
            check_same_size(grey.shape, other.shape, names[0], name)
    view = RgbdFrame(grey, metres, check_camera(camera, grey.shape), mask).resized(*working_shape(grey.shape, size))
    if np.count_nonzero(view.depth) < MIN_DEPTH_PIXELS:
        raise NoDepthError(f"{names[1]} is empty: {'almost ' * bool(metres.any())}no pixel has a depth above zero")
    check_plausible(float(np.median(view.depth[view.depth > 0])), depth_scale, names[1])
    if np.count_nonzero(view.followed_depth) < MIN_DEPTH_PIXELS:
        raise NoDepthError(f"{names[2]} covers too few pixels that have depth; a larger --size keeps more")
    return view


def check_plausible(median_m: float, depth_scale: float | None, name: object) -> None:
    """Raise InputError if no depth camera would give a picture of this median depth."""
    if not PLAUSIBLE_DEPTH_M[0] <= median_m <= PLAUSIBLE_DEPTH_M[1]:
        raise InputError(
            f"{name} is implausible at a depth scale of {depth_scale or 1:g}: its median is {median_m:.3g} m. The "
            "scale is the stored value of one metre: 1000 for millimetres, 5000 for TUM, 1 for metres"
        )


def check_depth_scale(depth_scale: float | None, is_float: bool, name: object) -> float:
    """Return the stored value of one metre. Floats are metres unless told otherwise; integers are not guessed at."""
    if depth_scale is None and not is_float:
        raise OptionError(f"{name} holds integers: give --depth-scale, 1000 for millimetres or 5000 for TUM")
    if depth_scale is not None and not 0 < depth_scale < np.inf:
        raise OptionError(f"the depth scale is {depth_scale:g}; it must be above zero")
    return depth_scale or 1.0


def check_depth_bits(itemsize: int, name: object) -> None:
    """Raise InputError for depth of one byte a pixel."""
    if itemsize == 1:
        raise InputError(f"{name} is 8-bit, which is a picture of depth and not a measure: give 16-bit PNG or .npy")


def check_same_size(shape: Sequence[int], other: Sequence[int], name: object, other_name: object) -> None:
    """Raise InputError unless two pictures have the same height and width."""
    if tuple(shape) != tuple(other):
        sizes = ["x".join(map(str, reversed(each))) for each in (shape, other)]
        raise InputError(f"sizes differ: {name} is {sizes[0]} but {other_name} is {sizes[1]}")


def check_camera(camera: Any, shape: Sequence[int]) -> NDArray[np.float64]:
    """Return fx, fy, cx, cy from those four numbers or a 3x3 matrix, if they can belong to a picture of this shape."""
    if camera is None:
        raise OptionError("the camera's intrinsics are missing: give --camera FX,FY,CX,CY, in pixels")
    values = np.asarray(camera, np.float64)
    values = values[[0, 1, 0, 1], [0, 1, 2, 2]] if values.shape == (3, 3) else values
    if values.shape != (4,) or not np.isfinite(values).all() or values[:2].min() <= 0:
        raise OptionError("the camera must be the four numbers fx, fy, cx, cy, with fx and fy above zero")
    sides = np.array([shape[1], shape[0]])
    field_deg = np.degrees(2 * np.arctan(sides / 2 / values[:2])).max()
    centred = (np.abs(values[2:] / sides - 0.5) < 0.35).any()  # a crop may move one axis a long way
    if not (PLAUSIBLE_FIELD_DEG[0] < field_deg < PLAUSIBLE_FIELD_DEG[1] and centred):
        raise OptionError(
            f"the camera {','.join(f'{value:g}' for value in values)} does not fit a {shape[1]}x{shape[0]} picture: "
            "give the intrinsics in pixels, at the picture's own size"
        )
    return values


def to_grey(colour: NDArray[Any], name: object) -> Image:
    """Return the brightness, 0 to 1, of a grey, RGB or RGBA picture of any integer type, or of floats."""
    if colour.ndim not in (2, 3) or colour.shape[2:] not in ((), (1,), (3,), (4,)) or colour.dtype.kind not in "uif":
        raise InputError(f"{name} is {colour.dtype} of shape {colour.shape}; expected numbers, (height, width[, 3])")
    if min(colour.shape[:2]) < MIN_SIDE_PX:
        raise InputError(f"{name} is {colour.shape[1]}x{colour.shape[0]}; each side needs {MIN_SIDE_PX} pixels")
    values = np.atleast_3d(colour).astype(np.float32)
    grey = values[..., 0] if values.shape[2] == 1 else values[..., :3] @ LUMA
    return np.ascontiguousarray(grey / white_level(grey, colour.dtype.kind == "f", name))


def white_level(grey: Any, is_float: bool, name: object) -> float:
    """Return the value of white in an array or a tensor: 1, or 255, or that of the fewest bits that hold it."""
    darkest, brightest = float(grey.min()), float(grey.max())
    if not np.isfinite([darkest, brightest]).all():
        raise InputError(f"{name} holds values that are not finite")
    if darkest < -NEGATIVE_SHARE * max(brightest, 1):
        raise InputError(f"{name} has brightness down to {darkest:.3g}; black must be 0")
    return 1.0 if is_float and brightest < 2 else float(2 ** max(8, int(brightest).bit_length()) - 1)


def hole_value(is_16_bit: bool) -> float:
    """Return the stored depth from which on a pixel is a hole: some sensors mark them with their largest value."""
    return 2**16 - 1 if is_16_bit else 1e12


def read_picture(path: Path, *, upright: bool = False) -> NDArray[Any]:
    """Return an image file, in RGB order, or a .npy file. Pickles are never loaded.

    Only `upright` obeys a photo's orientation tag: depth and intrinsics belong to the pixels as stored.
    """
    try:
        if path.suffix.lower() == ".npy":
            return np.asarray(np.load(path, allow_pickle=False))
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR if upright else cv2.IMREAD_UNCHANGED
        picture = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except ValueError, EOFError, cv2.error:
        picture = None
    if picture is None:
        raise InputError(f"{path} is damaged, or is neither an image nor a .npy array of numbers")
    return picture[..., [2, 1, 0, 3][: picture.shape[2]]] if picture.ndim == 3 else picture


def named_array(source: Any, name: str, *, upright: bool = False) -> tuple[NDArray[Any], object]:
    """Return an array, or the picture at a path, with what messages should call it."""
    if isinstance(source, str | PathLike):
        return read_picture(Path(source), upright=upright), source
    return np.asarray(source), name


def _to_mask(mask: NDArray[Any]) -> NDArray[np.bool_]:
    """Return where a mask is not zero or, for a cut-out, not transparent."""
    if mask.shape[2:] == (4,) and not mask[..., 3].all():
        mask = mask[..., 3]
    return np.asarray(mask[..., :3].any(axis=2) if mask.ndim == 3 else mask != 0)


def _to_metres(depth: NDArray[Any], scale: float | None, name: object) -> Image:
    check_depth_bits(depth.dtype.itemsize, name)
    depth = depth[..., 0] if depth.shape[2:] == (1,) else depth
    if depth.ndim != 2 or depth.dtype.kind not in "uif":
        raise InputError(f"{name} is {depth.dtype} of shape {depth.shape}; depth is one number a pixel")
    scale = check_depth_scale(scale, depth.dtype.kind == "f", name)
    missing = hole_value(depth.dtype == np.uint16)
    return (np.where((depth > 0) & (depth < np.float64(missing)), depth, 0) / scale).astype(np.float32)
