"""The kinds of warp between two images. Light enough for `--help` to import."""

from typing import Literal

Model = Literal["translation", "similarity", "affine", "homography"]
