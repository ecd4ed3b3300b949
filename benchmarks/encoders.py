"""Measure encoder settings on stabilized frames: the figures behind the defaults in `stabilize/video/encoders.py`.

python benchmarks/encoders.py CLIP [--frames 30] [CODEC:PRESET:CRF ...]
"""

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from stabilize import methods, video
from stabilize.core.frames import Frame, Layout
from stabilize.core.progress import silent
from stabilize.options import Options

SETTINGS = [
    *("h264:superfast:18", "h264:veryfast:18", "h264:medium:18"),
    *("hevc:ultrafast:15", "hevc:ultrafast:18", "hevc:superfast:15", "hevc:medium:18"),
    *("vp9:6:20", "vp9:8:20", "av1:8:16", "av1:10:16", "av1:10:22"),
]


def luma(frame: Frame, layout: Layout) -> np.ndarray:
    """Return brightness on the scale of 8 bits, whatever the depth."""
    return frame.planes[0].astype(np.float32) / (1 << layout.depth - 8)


def ssim(first: np.ndarray, second: np.ndarray) -> float:
    """Return the structural similarity of Wang et al. (2004)."""
    a, b, aa, bb, ab = (
        cv2.GaussianBlur(x, (11, 11), 1.5) for x in (first, second, first**2, second**2, first * second)
    )
    dark, flat = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    similar = (2 * a * b + dark) * (2 * (ab - a * b) + flat)
    return float(np.mean(similar / ((a * a + b * b + dark) * (aa - a * a + bb - b * b + flat))))


def main() -> None:
    """Print a table: CPU time, bit rate and fidelity for each setting."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("settings", nargs="*", default=SETTINGS, metavar="CODEC:PRESET:CRF")
    parser.add_argument("--frames", type=int, default=30)
    given = parser.parse_intermixed_args()
    source = video.open_clip(given.clip, end_s=given.frames / video.open_clip(given.clip).fps)
    frames = list(methods.stabilized(source, Options(weights="none"), silent))
    print("| setting | CPU ms a frame | Mbit/s | PSNR, dB | SSIM |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "out.mkv")
        for setting in given.settings:
            codec, preset, crf = setting.split(":")
            encoding = video.Encoding(codec=codec, preset=preset or None, crf=float(crf) if crf else None)
            began = time.process_time()
            video.write_clip(path, source, frames, encoding=encoding, overwrite=True)
            cost_ms = (time.process_time() - began) / len(frames) * 1000
            written = video.open_clip(path)
            pairs = [
                (luma(frame, source.layout), luma(decoded, written.layout))
                for frame, decoded in islice(zip(frames, written.frames(), strict=True), 2, None, 7)
            ]
            psnr = 10 * np.log10(255**2 / np.mean([np.mean((a - b) ** 2) for a, b in pairs]))
            rate = path.stat().st_size * 8e-6 * source.fps / len(frames)
            similarity = np.mean([ssim(*pair) for pair in pairs])
            print(f"| {setting} | {cost_ms:.0f} | {rate:.1f} | {psnr:.1f} | {similarity:.4f} |", flush=True)


if __name__ == "__main__":
    main()
