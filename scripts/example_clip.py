"""Render `examples/shaky.mp4`: a shaking camera travelling past a photo, with parallax and a rolling shutter.

    python scripts/example_clip.py PHOTOS OUTPUT

PHOTOS is the folder that `training_photos.py` writes.
"""

import sys
from pathlib import Path

from stabilize.training.scenes.layers import Style, draw
from stabilize.training.scenes.photos import load_photos
from stabilize.video import Encoding, write_rgb

PHOTO = 5  # picosdeeuropa
SIZE, FRAMES, FPS = (640, 360), 90, 30
STYLE = Style(shake_px=(4, 4), pan_px=(0.3, 0.3), travel_px=(1, 1), cutouts=0, flaws=0)
SEED = 3


def main(photos: Path, output: Path) -> None:
    """Write the clip."""
    tile = load_photos(photos, side=800)[PHOTO, None]
    scene = draw(tile, count=1, frames=FRAMES, size=SIZE, seed=SEED, style=STYLE)
    scene.looks.fill_(0.5)  # the photo upright and in the middle, its ground level
    scene.looks[..., 8] = 0.1  # and at its own scale
    pictures = (scene.shaky(slice(t, t + 1))[0, 0].permute(1, 2, 0) for t in range(FRAMES))
    frames = ((255 * picture).round().byte().numpy() for picture in pictures)
    write_rgb(output, frames, fps=FPS, encoding=Encoding(crf=20, preset="slow"), overwrite=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
