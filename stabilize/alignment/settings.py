"""The settings of `align`, with their defaults and limits. Light enough for `--help` to import."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, get_args

from stabilize.errors import OptionError
from stabilize.options import check_range

Method = Literal["lucas-kanade", "inverse-compositional", "robust", "learned"]
Start = Literal["search", "identity"]

WORKING_SIZE_PX = 160
MIN_SIDE_PX = 16
MAX_SIZE_PX = 1280


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to align RGB-D views. `docs/align.md` describes each setting."""

    method: Method = "robust"
    depth_term: bool = True
    start: Start = "search"
    size: int = WORKING_SIZE_PX  # the longer side that views are reduced to
    modules: str | None = None  # which of A, B and C the learned method uses; None: all that its weights hold
    weights: str | None = None  # None: the shipped ones

    def __post_init__(self) -> None:
        for name, choices in (("method", Method), ("start", Start)):
            check_choice(name, getattr(self, name), get_args(choices))
        check_range("size", self.size, 4 * MIN_SIDE_PX, MAX_SIZE_PX)
        if self.method != "learned" and (self.modules, self.weights) != (None, None):
            raise OptionError(f"modules and weights are for the learned method, not for {self.method}")
        if self.modules is not None:
            module_letters(self.modules)

    @property
    def robust(self) -> bool:
        """Whether outliers are weighted down and steps are damped."""
        return self.method in ("robust", "learned")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise OptionError unless `value` is one of `choices`."""
    if value not in choices:
        raise OptionError(f"{name} is {value!r}; choose from {', '.join(choices)}")


def module_letters(text: str) -> str:
    """Return the learned modules that text such as "A+B" or "none" names, as capital letters."""
    letters = set() if text.lower() == "none" else set(text.upper()) - set("+, ")
    if not letters <= set("ABC"):
        raise OptionError(f"modules is {text!r}; give any of A, B and C, such as A+B, or none")
    return "".join(sorted(letters))
