"""Draw docs/before-after.jpg: half a second of the example clip as a long exposure, before and after `run`."""

import subprocess
import sys
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from stabilize.video import read_rgb

STABILIZE = Path(sys.executable).with_name("stabilize")
SHAKY = "examples/shaky.mp4"

with TemporaryDirectory() as folder:
    out, side = Path(folder, "out.mp4"), Path(folder, "side.mp4")
    subprocess.run([STABILIZE, "run", SHAKY, "-o", out], check=True)
    subprocess.run([STABILIZE, "compare", SHAKY, out, "-o", side, "--label", "before", "--label", "after"], check=True)
    exposure = np.mean(list(islice(read_rgb(side), 30, 45)), axis=0)
Image.fromarray(exposure.round().astype(np.uint8)).save("docs/before-after.jpg", quality=88)
