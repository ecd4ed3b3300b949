"""The photos that scenes are cut from."""

import cv2
import numpy as np
import pytest

from stabilize.errors import InputError
from stabilize.training.scenes.photos import load_photos


def test_photos_are_read_as_rgb_under_any_name(tmp_path):
    (tmp_path / "Grüße").mkdir()
    blue = np.full((150, 200, 3), (255, 0, 0), np.uint8)
    (tmp_path / "Grüße" / "A.PNG").write_bytes(cv2.imencode(".png", blue)[1].tobytes())
    (tmp_path / "._A.jpg").write_bytes(b"a Mac's resource fork")
    tiles = load_photos(tmp_path, side=64)
    assert tiles.shape == (5, 3, 64, 64)
    assert tiles.mean((0, 2, 3)).tolist() == pytest.approx([0, 0, 1], abs=1e-3)


def test_photos_that_are_missing_or_damaged_fail(tmp_path):
    with pytest.raises(InputError, match="holds no photos"):
        load_photos(tmp_path)
    (tmp_path / "a.jpg").touch()
    with pytest.raises(InputError, match=r"a\.jpg is not a readable photo"):
        load_photos(tmp_path)
