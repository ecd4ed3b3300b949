"""How the figures are named, grouped and explained, in the terminal and on the comparison page alike."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    """How tables present one figure."""

    label: str
    better: str = "higher"  # empty where the figure is no merit of the video's
    needs_reference: bool = False


@dataclass(frozen=True)
class Section:
    """Figures that are shown together, and what a reader must know of them."""

    title: str
    headings: dict[str, Heading]
    explanation: str


FIGURES = {
    "jitter": Heading("jitter (px)", better="lower"),
    "stability": Heading("stability"),
    "stability_translation": Heading("translation"),
    "stability_rotation": Heading("rotation"),
    "cropping": Heading("cropping", needs_reference=True),
    "distortion": Heading("distortion", needs_reference=True),
    "sharpness": Heading("sharpness", needs_reference=True),
    "worst_second_jitter": Heading("worst second", better="lower"),
    "reference_jitter": Heading("jitter before", better="", needs_reference=True),
}

_SHAKE = (
    "Jitter is the shake: how abruptly the picture moves from frame to frame, in pixels of a picture 640 long. "
    "The worst second is the jitter of the shakiest one."
)
_COST = (
    " Cropping is the share of the original's width and height that is kept, distortion is how well shapes are kept "
    "in the worst frame, and sharpness is the share of fine detail kept. For these three, 1 means unchanged."
)
_STABILITY = (
    "Stability, the measure that papers use, is the share of the motion that is slow: the smaller of that for "
    "translation and for rotation. It ignores how large the motion is, so it can fall when a video gets steadier. "
    "Judge by jitter."
)


def headings(with_reference: bool) -> dict[str, Heading]:
    """Return the figures that can be measured."""
    return {name: heading for name, heading in FIGURES.items() if with_reference or not heading.needs_reference}


def sections(with_reference: bool) -> list[Section]:
    """Return the figures as tables show them: first those that a viewer would notice."""
    known = headings(with_reference)
    seen = ("reference_jitter", "jitter", "worst_second_jitter", "cropping", "distortion", "sharpness")
    return [
        Section("Scores", {name: known[name] for name in seen if name in known}, _SHAKE + _COST * with_reference),
        Section("Stability", {name: known[name] for name in known if name not in seen}, _STABILITY),
    ]


def formatted(value: float | None) -> str:
    """Return a figure as tables show it."""
    return "n/a" if value is None else f"{value:.3f}"
