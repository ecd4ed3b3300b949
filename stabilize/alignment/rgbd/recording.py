"""A TUM-layout folder as frames: each colour picture with the depth, the mask and the true pose of its time."""

from collections.abc import Sequence
from pathlib import Path

from stabilize.alignment.rgbd import tum
from stabilize.alignment.rgbd.rigid import between
from stabilize.alignment.views import NoDepthError, RgbdFrame, check_same_size, make_view, read_picture
from stabilize.errors import InputError, OptionError


class Recording:
    """The frames of `rgb.txt`. `camera` and `depth_scale` override `camera.txt`; `masks` is a list like `depth.txt`."""

    def __init__(
        self,
        folder: Path,
        *,
        camera: Sequence[float] | None = None,
        depth_scale: float | None = None,
        masks: Path | None = None,
    ) -> None:
        self.folder, self._mask_list = folder, masks
        for name in (tum.COLOUR_LIST, tum.DEPTH_LIST):
            if not (folder / name).is_file():
                raise InputError(f"{folder} is not a TUM sequence: it has no {name}")
        colours = tum.read_listing(folder / tum.COLOUR_LIST)
        self.times_s, self.colours = colours.times_s, colours.paths
        self.depths = self._matched(folder / tum.DEPTH_LIST)
        self.masks = None if masks is None else self._matched(masks)
        self.camera, self.depth_scale = camera, depth_scale
        if (camera is None or depth_scale is None) and (folder / tum.CAMERA_FILE).is_file():
            listed, scale = tum.read_camera(folder / tum.CAMERA_FILE)
            self.camera = listed if camera is None else camera
            self.depth_scale = scale if depth_scale is None else depth_scale
        elif depth_scale is None and any(path and path.suffix.lower() == ".png" for path in self.depths):
            self.depth_scale = tum.DEPTH_SCALE
        if self.camera is None:
            raise OptionError(f"the intrinsics are missing: {folder} has no camera.txt; give --camera FX,FY,CX,CY")
        self._first: tuple[tuple[int, ...], Path] | None = None

    @property
    def files(self) -> list[Path]:
        """Its lists, and every picture that they name."""
        lists = [self.folder / tum.COLOUR_LIST, self.folder / tum.DEPTH_LIST, *filter(None, [self._mask_list])]
        pictures = [path for listing in lists for path in tum.read_listing(listing).paths]
        return [*lists, *(self.folder / name for name in tum.OWN_FILES), *pictures]

    def __len__(self) -> int:
        return len(self.colours)

    def view(self, index: int, size: int) -> RgbdFrame:
        """Read a frame. NoDepthError means that this frame cannot be aligned, though others may."""
        paths = self.colours[index], self.depths[index], self.masks[index] if self.masks else None
        if paths[1] is None or (self.masks and paths[2] is None):
            raise NoDepthError(f"no {'mask' if paths[1] else 'depth'} is listed near the time of {paths[0]}")
        colour, depth, mask = (
            read_picture(paths[0]),
            read_picture(paths[1]),
            read_picture(paths[2]) if paths[2] else None,
        )
        self._first = self._first or (colour.shape[:2], paths[0])
        check_same_size(self._first[0], colour.shape[:2], self._first[1], paths[0])
        return make_view(colour, depth, self.camera, size=size, depth_scale=self.depth_scale, mask=mask, names=paths)

    def true_poses(self) -> list[tum.Transform | None]:
        """Return each frame's camera pose, if known: in the world, or with masks in the object's own frame."""
        names = [tum.CAMERA_TRUTH] + [tum.OBJECT_TRUTH] * bool(self.masks)
        if not all((self.folder / name).is_file() for name in names):
            return [None] * len(self)
        cameras, *objects = (tum.read_poses(self.folder / name, self.times_s) for name in names)
        if not objects:
            return cameras
        pairs = zip(cameras, objects[0], strict=True)
        return [None if camera is None or thing is None else between(camera, thing) for camera, thing in pairs]

    def _matched(self, listing: Path) -> list[Path | None]:
        paths = tum.read_listing(listing).at(self.times_s)
        if not any(paths):
            raise InputError(f"no timestamp in {listing} is near one in {tum.COLOUR_LIST}")
        return paths
