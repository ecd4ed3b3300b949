"""The quality half of `make bench`: each tool's result as `stabilize score` measures it, and the tables of that."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, geometric_mean

from timing import CORES, STABILIZE, Cost, JobError, print_columns, print_row

from stabilize.cli.console import printable

LEAST_PX = 0.01  # in a geometric mean, which one still clip would otherwise bring to zero


@dataclass(frozen=True)
class Quality:
    jitter_px: float
    worst_second_px: float
    view: float  # the share of the picture's area that is kept
    detail: float  # capped at 1, since noise and sharpening are no detail
    distortion: float


def qualities_of(outputs: dict[str, Path], clip: Path) -> dict[str, Quality]:
    """Score what each tool made of a clip. A clip counts for every tool or for none."""
    with ThreadPoolExecutor(CORES) as pool:
        return dict(zip(outputs, pool.map(lambda tool: _quality(tool, outputs[tool], clip), outputs), strict=True))


def print_quality(qualities: dict[str, dict[str, Quality]], costs: dict[str, dict[str, Cost]]) -> None:
    """Print each tool's figures on each clip, and then their means."""
    tools = list(next(iter(qualities.values())))
    print("\nJitter in px at 640, the same in the worst second, and the area of the view kept.\n")
    print_columns(["clip", *tools])
    for clip, found in qualities.items():
        cells = (f"{one.jitter_px:.2f}, {one.worst_second_px:.2f}, {one.view:.0%}" for one in found.values())
        print_row([printable(Path(clip).name), *cells])
    print(
        "\nGeometric means of jitter and of time, and plain means of the rest. The transcode has the input's shake.\n"
    )
    print_columns([f"on {len(qualities)} clip{'s' * (len(qualities) > 1)}", *tools])
    means = [_means([one[tool] for one in qualities.values()], [costs[c][tool] for c in qualities]) for tool in tools]
    for label in means[0]:
        print_row([label, *(one[label] for one in means)])


def _quality(tool: str, output: Path, clip: Path) -> Quality:
    ended = subprocess.run([STABILIZE, "score", output, "--reference", clip, "--json"], capture_output=True, text=True)
    if ended.returncode:
        raise JobError(f"the result of {tool} could not be scored: {ended.stderr.strip()}")
    scores = json.loads(ended.stdout)
    figures = [scores[name] for name in ("jitter", "worst_second_jitter", "cropping", "sharpness", "distortion")]
    if None in figures:
        raise JobError(f"the result of {tool} could not be scored: {'; '.join(scores['notes'])}")
    jitter, worst, cropping, sharpness, distortion = figures
    return Quality(jitter, worst, cropping**2, min(sharpness, 1), distortion)


def _means(qualities: list[Quality], costs: list[Cost]) -> dict[str, str]:
    return {
        "jitter left": f"{geometric_mean(max(one.jitter_px, LEAST_PX) for one in qualities):.2f} px",
        "worst second": f"{geometric_mean(max(one.worst_second_px, LEAST_PX) for one in qualities):.2f} px",
        "view kept": f"{fmean(one.view for one in qualities):.0%}",
        "fine detail kept": f"{fmean(one.detail for one in qualities):.0%}",
        "distortion (1 is none)": f"{fmean(one.distortion for one in qualities):.3f}",
        "time a clip": f"{geometric_mean(cost.wall_s for cost in costs):.1f} s",
    }
