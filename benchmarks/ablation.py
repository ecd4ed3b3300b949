"""Score several sets of weights on the same clips: the ablation table of `docs/training.md`.

python benchmarks/ablation.py WEIGHTS... --clips CLIP... [--method blind]
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean, geometric_mean

import stabilize

FIGURES = {"stability": fmean, "cropping": fmean, "distortion": fmean, "jitter": geometric_mean, "sharpness": fmean}


def row(name: str, scores: list[stabilize.Scores]) -> str:
    """Return a table row. Jitter spans a decade between clips, hence its geometric mean."""
    found = {figure: [getattr(one, figure) for one in scores] for figure in FIGURES}
    cells = ["" if None in values else f"{FIGURES[figure](values):.4f}" for figure, values in found.items()]
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    """Print a row for the input, and one for each set of weights."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", nargs="+")
    parser.add_argument("--clips", nargs="+", type=Path, required=True)
    parser.add_argument("--method", default="blind")
    given = parser.parse_args()
    print(f"| weights | {' | '.join(FIGURES)} |\n|---|{'--:|' * len(FIGURES)}")
    print(row("input", [stabilize.score(clip) for clip in given.clips]))
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output.mp4")
        for weights in given.weights:
            scores = []
            for clip in given.clips:
                stabilize.run(clip, output, overwrite=True, method=given.method, weights=weights, preset="ultrafast")
                scores.append(stabilize.score(output, clip))
            print(row(weights, scores), flush=True)


if __name__ == "__main__":
    main()
