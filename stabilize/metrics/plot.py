"""Drawing camera paths, for `stabilize score --plot`."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from stabilize.core.files import whole_file
from stabilize.metrics.scores import PATH_AXES, Scores


def draw_paths(named: Sequence[tuple[str, Scores]], path: Path, *, overwrite: bool) -> None:
    """Write a chart with a line for each video and a gap at each lost frame."""
    figure = Figure(figsize=(10, 7), layout="constrained")
    charts = figure.subplots(len(PATH_AXES), sharex=True)
    for column, (chart, title) in enumerate(zip(charts, PATH_AXES, strict=True), 1):
        lines = [chart.plot(scores.path[:, 0], scores.path[:, column], linewidth=1.3)[0] for _, scores in named]
        chart.set_ylabel(title)
        chart.grid(alpha=0.25)
        chart.spines[["top", "right"]].set_visible(False)
    charts[-1].set_xlabel("seconds")
    legend = figure.legend(lines, [name for name, _ in named], loc="outside upper left", ncols=2, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    save_chart(figure, path, overwrite=overwrite)


def save_chart(figure: Figure, path: Path, *, overwrite: bool) -> None:
    """Write a figure in the format that its name gives."""
    with whole_file(path, overwrite=overwrite) as temporary, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script that the font lacks
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=110)
