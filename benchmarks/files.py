"""`run` on each kind of file beside a plain transcode to the same codec; or, with --minutes, on ever longer clips."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import EXAMPLE, STABILIZE, X264, Command, FFmpeg, cost_of, costs_of, output_of, print_heading, print_row

X265 = ("-c:v", "libx265", "-preset", "ultrafast", "-crf", 15, "-x265-params", "log-level=none")
# The picture's height, its frames, the filters that make it of that kind, and the encoder that `run` chooses for it.
KINDS = {
    "1080p": (1080, 120, "null", X264),
    "portrait": (1080, 120, "transpose", X264),
    "10-bit H.264": (1080, 120, "format=yuv420p10le", X264),
    "10-bit HEVC": (1080, 60, "format=yuv420p10le", X265),
    "4K": (2160, 45, "null", X264),
}
REWRITE = "import sys; from stabilize.video import *; c = open_clip(sys.argv[1]); write_clip('out.mp4', c, c.frames())"


def run(clip: Path) -> Command:
    return [STABILIZE, "run", clip, "-o", "out.mp4"]


def kinds(ffmpeg: FFmpeg, folder: Path, names: list[str], repeats: int) -> None:
    """Time `run`, its reading and writing alone, and the floor."""
    print_heading(ffmpeg, repeats, ("input", "frames", "transcode", "read and write", "`run`", "ratio", "MB"))
    for name in names:
        height, frames, filters, encoder = KINDS[name]
        plain, clip = ffmpeg.generate(folder / "plain.mp4", height, frames), folder / "clip.mp4"
        output_of([*ffmpeg.start, "-i", plain, "-vf", filters, *encoder, clip])
        jobs = {
            "transcode": [[*ffmpeg.start, "-i", clip, *encoder, "out.mp4"]],
            "rewrite": [[STABILIZE.with_name("python"), "-c", REWRITE, clip]],
            "run": [run(clip)],
        }
        floor, rewrite, ours = costs_of(jobs, repeats).values()
        seconds = (f"{cost.wall_s:.1f}" for cost in (floor, rewrite, ours))
        print_row([name, frames, *seconds, f"{ours.wall_s / floor.wall_s:.1f}x", f"{ours.peak_mb:.0f}"])


def lengths(ffmpeg: FFmpeg, folder: Path, minutes: list[float], fps: int) -> None:
    """Measure time and memory on one unbroken 180p shot with sound, at each length."""
    loop, clip = ffmpeg.generate(folder / "loop.mp4", 180, 180), folder / "long.mp4"
    print_row(("minutes", "frames", "CPU seconds", "ms a frame", "MB"))
    print_row(["--:"] * 5)
    for length in minutes:
        video, sound = ("-stream_loop", -1, "-itsscale", 30 / fps, "-i", loop), ("-f", "lavfi", "-i", "sine=r=8000")
        output_of([*ffmpeg.start, *video, *sound, "-c:v", "copy", "-t", length * 60, clip])
        cost, frames = cost_of([run(clip)]), round(length * 60 * fps)
        print_row(
            [f"{length:g}", frames, f"{cost.cpu_s:.0f}", f"{cost.cpu_s / frames * 1000:.1f}", round(cost.peak_mb)]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=f"of {', '.join(KINDS)}")
    parser.add_argument("--minutes", nargs="+", type=float)
    parser.add_argument("--fps", type=int, default=30, help="of the long clips")
    parser.add_argument("--repeats", type=int, default=1)
    arguments, ffmpeg = parser.parse_args(), FFmpeg()
    cost_of([[*run(EXAMPLE), "--end", 0.5]])  # The first run after installing compiles.
    with TemporaryDirectory() as folder:
        if arguments.minutes:
            lengths(ffmpeg, Path(folder), arguments.minutes, arguments.fps)
        else:
            kinds(ffmpeg, Path(folder), arguments.kinds, arguments.repeats)


if __name__ == "__main__":
    main()
