"""`make bench`: the time and the quality of `stabilize run` beside vid.stab and a plain transcode, at one x264 setting.

The quality is what `stabilize score --reference` measures. Set FFMPEG to try another build of the peers.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from math import inf
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from quality import Quality, print_quality, qualities_of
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
CLIP_S = 5.0  # of each real clip, so that two dozen of them take minutes
PEERS = ("vid.stab", "vid.stab bicubic")
TOOLS = ("transcode", *PEERS, "run")
COLUMNS = ("clip", *TOOLS, *(f"{peer} / run" for peer in PEERS), "run / transcode", "vid.stab MB", "run MB")
FINDER = "import json, sys, stabilize.video as v; print(json.dumps([str(p) for p in v.find_clips(sys.argv[1])]))"


def jobs_for(clip: Path, outputs: dict[str, Path], seconds: float | None, ffmpeg: FFmpeg) -> dict[str, Job]:
    bicubic, end = ":smoothing=30:interpol=bicubic", ("--end", seconds) if seconds else ()
    return {
        "transcode": [ffmpeg.transcode(clip, output=outputs["transcode"], seconds=seconds)],
        "vid.stab": ffmpeg.vidstab(clip, output=outputs["vid.stab"], seconds=seconds),
        "vid.stab bicubic": ffmpeg.vidstab(clip, bicubic, output=outputs["vid.stab bicubic"], seconds=seconds),
        "run": [[STABILIZE, "run", clip, "-o", outputs["run"], "--overwrite", *end, *OUR_X264]],
    }


def clips_in(paths: list[Path]) -> Iterator[Path]:
    for path in map(Path.absolute, paths):
        yield from map(Path, json.loads(output_of([sys.executable, "-c", FINDER, path]))) if path.is_dir() else [path]


def ratios(costs: dict[str, Cost]) -> list[float]:
    run_s = costs["run"].wall_s
    return [*(costs[peer].wall_s / run_s for peer in PEERS), run_s / costs["transcode"].wall_s]


def print_costs(clip: Path, costs: dict[str, Cost]) -> None:
    times = (f"{costs[name].wall_s:.2f}" for name in TOOLS)
    peaks = (f"{costs[name].peak_mb:.0f}" for name in ("vid.stab", "run"))
    print_row([printable(clip.name), *times, *(f"{ratio:.2f}x" for ratio in ratios(costs)), *peaks])


def parsed_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="*", type=Path, help="videos or folders; default: generated, 360p to 4K")
    parser.add_argument("--heights", nargs="+", type=int, choices=GENERATED_FRAMES, default=GENERATED_FRAMES)
    parser.add_argument("--seconds", type=float, help=f"of each clip; 0 for all of it; default: {CLIP_S:g} of yours")
    parser.add_argument("--repeats", type=int, choices=range(1, 100), metavar="N", default=1, help="timed runs")
    parser.add_argument("--json", action="store_true", help="end with one line of every figure, CPU time included")
    arguments = parser.parse_args()
    if arguments.seconds is None:
        arguments.seconds = CLIP_S if arguments.clips else 0
    if not 0 <= arguments.seconds < inf:
        parser.error("--seconds must be 0 or more")
    return arguments


def main() -> None:
    arguments, ffmpeg, failed = parsed_arguments(), FFmpeg(), False
    costs: dict[str, dict[str, Cost]] = {}
    qualities: dict[str, dict[str, Quality]] = {}
    cost_of([[STABILIZE, "run", EXAMPLE, "--end", 0.5, "-o", "out.mkv"]])  # The first run after installing compiles.
    if arguments.seconds:
        print(f"The first {arguments.seconds:g} s of each clip, so start-up weighs more than with --seconds 0.")
    print_heading(ffmpeg, arguments.repeats, COLUMNS)
    with TemporaryDirectory() as folder:
        outputs = {tool: Path(folder, f"{number}.mkv") for number, tool in enumerate(TOOLS)}
        generated = (ffmpeg.generate(Path(folder, f"{h}p.mp4"), h, GENERATED_FRAMES[h]) for h in arguments.heights)
        for clip in clips_in(arguments.clips) if arguments.clips else generated:
            try:
                costs[str(clip)] = costs_of(jobs_for(clip, outputs, arguments.seconds, ffmpeg), arguments.repeats)
                print_costs(clip, costs[str(clip)])
                qualities[str(clip)] = qualities_of(outputs, clip)
            except JobError as error:
                print(printable(f"{clip}: {error}"), file=sys.stderr)
                failed = True
    if not costs:
        sys.exit("no clip was timed")
    means = (f"{geometric_mean(column):.2f}x" for column in zip(*map(ratios, costs.values()), strict=True))
    print_row(["geometric mean", *[""] * len(TOOLS), *means, "", ""])
    if qualities:
        print_quality(qualities, costs)
    if arguments.json:
        print(json.dumps({"costs": costs, "quality": qualities}, default=asdict))
    sys.exit(failed)


if __name__ == "__main__":
    main()
