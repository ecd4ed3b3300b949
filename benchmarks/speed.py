"""`make bench`: `stabilize run` beside vid.stab and a plain transcode, all at one x264 setting.

Set FFMPEG to time another build of the peers.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from timing import (
    EXAMPLE,
    OUR_X264,
    STABILIZE,
    Cost,
    FFmpeg,
    Job,
    JobError,
    cost_of,
    costs_of,
    output_of,
    print_heading,
    print_row,
)

from stabilize.cli.console import printable

GENERATED_FRAMES = {360: 360, 720: 240, 1080: 180, 2160: 60}  # by height
PEERS = ("vid.stab", "vid.stab bicubic")
TIMES = ("transcode", *PEERS, "run", "score")
COLUMNS = ("clip", *TIMES, *(f"{peer} / run" for peer in PEERS), "run / transcode", "vid.stab MB", "run MB")
FINDER = "import json, sys, stabilize.video as v; print(json.dumps([str(p) for p in v.find_clips(sys.argv[1])]))"


def jobs_for(clip: Path, ffmpeg: FFmpeg) -> dict[str, Job]:
    return {
        "transcode": [ffmpeg.transcode(clip)],
        "vid.stab": ffmpeg.vidstab(clip),
        "vid.stab bicubic": ffmpeg.vidstab(clip, ":smoothing=30:interpol=bicubic"),
        "run": [[STABILIZE, "run", clip, "-o", "out.mkv", *OUR_X264]],
        "score": [[STABILIZE, "score", clip]],
    }


def clips_in(paths: list[Path]) -> Iterator[Path]:
    for path in map(Path.absolute, paths):
        yield from map(Path, json.loads(output_of([sys.executable, "-c", FINDER, path]))) if path.is_dir() else [path]


def ratios(costs: dict[str, Cost]) -> list[float]:
    run_s = costs["run"].wall_s
    return [*(costs[peer].wall_s / run_s for peer in PEERS), run_s / costs["transcode"].wall_s]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="*", type=Path, help="videos or folders; default: generated, 360p to 4K")
    parser.add_argument("--heights", nargs="+", type=int, choices=GENERATED_FRAMES, default=GENERATED_FRAMES)
    parser.add_argument("--repeats", type=int, choices=range(1, 100), metavar="N", default=1)
    parser.add_argument("--json", action="store_true", help="end with one line of every figure, CPU time included")
    arguments = parser.parse_args()
    ffmpeg, results, failed = FFmpeg(), {}, False
    cost_of(jobs_for(EXAMPLE, ffmpeg)["run"])  # The first run after installing compiles the resampler.
    print_heading(ffmpeg, arguments.repeats, COLUMNS)
    with TemporaryDirectory() as folder:
        generated = (ffmpeg.generate(Path(folder, f"{h}p.mp4"), h, GENERATED_FRAMES[h]) for h in arguments.heights)
        for clip in clips_in(arguments.clips) if arguments.clips else generated:
            try:
                costs = results[str(clip)] = costs_of(jobs_for(clip, ffmpeg), arguments.repeats)
            except JobError as error:
                print(printable(f"{clip}: {error}"), file=sys.stderr)
                failed = True
                continue
            times = (f"{costs[name].wall_s:.2f}" for name in TIMES)
            peaks = (f"{costs[name].peak_mb:.0f}" for name in ("vid.stab", "run"))
            print_row([printable(clip.name), *times, *(f"{ratio:.2f}x" for ratio in ratios(costs)), *peaks])
    if not results:
        sys.exit("no clip was timed")
    means = (f"{geometric_mean(column):.2f}x" for column in zip(*map(ratios, results.values()), strict=True))
    print_row(["geometric mean", *[""] * len(TIMES), *means, "", ""])
    if arguments.json:
        print(json.dumps(results, default=asdict))
    sys.exit(failed)


if __name__ == "__main__":
    main()
