"""A study's result: each method's share of the votes, with a confidence interval."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stabilize.core.files import StrPath
from stabilize.errors import InputError
from stabilize.pages.votes import QUESTIONS, VOTES_FOLDER, read_key, read_sittings, vote_files

Z_95 = 1.959964
UNDECIDED = "no preference"


@dataclass(frozen=True)
class Share:
    """How often one answer was given to one question."""

    method: str | None  # None for no preference
    votes: int
    share: float
    low: float  # the 95% interval
    high: float


@dataclass(frozen=True)
class Tally:
    participants: int
    votes: int  # on each question
    questions: dict[str, list[Share]]
    skipped: dict[str, int]  # by clip: how many participants skipped it


def tally_study(study: StrPath, votes: Sequence[StrPath] = (), notify: Callable[[str], None] = lambda _: None) -> Tally:
    """Count the votes in these files and folders, or else those saved in the study's own folder."""
    key = read_key(Path(study))
    sittings = read_sittings(vote_files(map(Path, votes or [study])), key, notify)
    skips = Counter(number for sitting in sittings for number in sitting.skipped)
    skipped = {clip.name: skips[number] for number, clip in enumerate(key.clips) if skips[number]}
    for name, count in skipped.items():
        notify(f"{count} of {len(sittings)} participants skipped {name}")
    participants = [list(sitting.votes.values()) for sitting in sittings if sitting.votes]
    if not participants:
        raise InputError(f"there are no votes; put the files that participants saved in {Path(study, VOTES_FOLDER)}")
    answers = (*key.methods, None)
    questions = {}
    for question in QUESTIONS:
        counts = np.array([[sum(v[question] == answer for v in own) for answer in answers] for own in participants])
        size = effective_votes(counts)
        questions[question] = [
            Share(answer, int(count), float(count / counts.sum()), *wilson(float(count / counts.sum()), size))
            for answer, count in zip(answers, counts.sum(axis=0), strict=True)
        ]
    return Tally(len(participants), sum(map(len, participants)), questions, skipped)


def effective_votes(counts: NDArray[np.int_]) -> float:
    """Return how many independent votes the (participants, answers) counts are worth, since people repeat themselves.

    It is their number over the design effect, and lies between the number of participants and the number of votes.
    """
    people, total = len(counts), int(counts.sum())
    shares = counts.sum(axis=0) / total
    if people == 1 or shares.max() == 1:  # Nothing shows how alike one person's votes are: assume the worst.
        return people
    clustered = people / (people - 1) * ((counts - np.outer(counts.sum(axis=1), shares)) ** 2).sum() / total**2
    spread = (shares * (1 - shares)).sum()
    return float(max(spread / max(clustered, spread / total), people))


def wilson(share: float, size: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a share of `size` independent votes."""
    pull = Z_95**2 / size
    middle = (share + pull / 2) / (1 + pull)
    reach = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    return min(max(middle - reach, 0.0), share), max(min(middle + reach, 1.0), share)


def draw_tally(tally: Tally, path: Path, *, overwrite: bool, notify: Callable[[str], None]) -> None:
    """Write a bar chart for each question."""
    from matplotlib.figure import Figure

    from stabilize.metrics.fonts import drawable
    from stabilize.metrics.plot import save_chart, set_labels

    names = [one.method or UNDECIDED for one in next(iter(tally.questions.values()))]
    labels, answers = drawable(names, "method", notify), len(names)
    figure = Figure(figsize=(11, 1.5 + 0.45 * answers), layout="constrained")
    charts = figure.subplots(1, len(tally.questions), sharey=True)
    for chart, (question, shares) in zip(charts, tally.questions.items(), strict=True):
        low, middle, high = 100 * np.array([(one.low, one.share, one.high) for one in shares]).T
        colours = ["0.7" if one.method is None else f"C{index}" for index, one in enumerate(shares)]
        chart.barh(range(answers), middle, xerr=(middle - low, high - middle), color=colours, capsize=4)
        chart.set(title=question, xlabel="% of votes", xlim=(0, 100), ylim=(answers - 0.4, -0.6))
        chart.spines[["top", "right"]].set_visible(False)
    charts[0].set_yticks(range(answers), [label.text for label in labels])
    set_labels(charts[0].get_yticklabels(), labels)
    figure.suptitle(f"participants: {tally.participants}, votes on each question: {tally.votes}, 95% intervals")
    save_chart(figure, path, overwrite=overwrite)
