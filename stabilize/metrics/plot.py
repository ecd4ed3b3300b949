"""Drawing camera paths, for `stabilize score --plot`, and what every chart needs."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager, get_font
from matplotlib.text import Text

from stabilize.core.files import whole_file
from stabilize.metrics.fonts import USUAL_FONT, Label, drawable
from stabilize.metrics.scores import PATH_AXES, Scores


def draw_paths(
    named: Sequence[tuple[str, Scores]], path: Path, *, overwrite: bool, notify: Callable[[str], None]
) -> None:
    """Write a chart with a line for each video and a gap at each lost frame."""
    figure = Figure(figsize=(10, 7), layout="constrained")
    charts = figure.subplots(len(PATH_AXES), sharex=True)
    for column, (chart, title) in enumerate(zip(charts, PATH_AXES, strict=True), 1):
        lines = [chart.plot(scores.path[:, 0], scores.path[:, column], linewidth=1.3)[0] for _, scores in named]
        chart.set_ylabel(title)
        chart.grid(alpha=0.25)
        chart.spines[["top", "right"]].set_visible(False)
    charts[-1].set_xlabel("seconds")
    labels = drawable([name for name, _ in named], "video", notify)
    legend = figure.legend(lines, [""] * len(lines), loc="outside upper left", ncols=2, frameon=False)
    set_labels(legend.get_texts(), labels)
    save_chart(figure, path, overwrite=overwrite)


def set_labels(texts: Iterable[Text], labels: Iterable[Label]) -> None:
    """Show users' labels as they are, in fonts that have their letters."""
    for text, label in zip(texts, labels, strict=True):
        files = dict.fromkeys([USUAL_FONT, *label.fonts.values()])
        for file in files:
            fontManager.addfont(file)
        text.set(text=label.text, parse_math=False, family=[get_font(file).family_name for file in files])


def save_chart(figure: Figure, path: Path, *, overwrite: bool) -> None:
    """Write a figure in the format that its name gives."""
    with whole_file(path, overwrite=overwrite) as temporary, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script that the font lacks
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=110)
