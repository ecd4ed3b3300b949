"""What to call the videos or folders that are shown together."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from stabilize.errors import OptionError

NOT_TEXT = ("Cc", "Cs", "Zl", "Zp")  # controls, undecodable bytes and line breaks
REORDERING = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")  # these can reverse the rest of a line


def names_for(paths: Sequence[Path], labels: Sequence[str] = ()) -> list[str]:
    """Return the user's labels, or else the shortest ends of the paths that tell them apart."""
    if labels and len(labels) != len(paths):
        raise OptionError(f"give --label once for each of the {len(paths)} inputs, not {len(labels)} times")
    parts = [Path(os.path.abspath(path)).parts for path in paths]  # noqa: PTH100 - a link keeps its own name
    length = 1
    while len({one[-length:] for one in parts}) < len(set(parts)):
        length += 1
    names = labels or [str(Path(*one[-length:])) for one in parts]
    return list(map(as_label, names))


def as_label(name: str) -> str:
    """Return a name as one line of text. Spaces and joiners of every kind stay as they are."""
    return "".join(c if is_text(c) else "\N{REPLACEMENT CHARACTER}" for c in name)


def is_text(character: str) -> bool:
    """Tell a character that can be shown as it is from one that would disturb what is around it."""
    return unicodedata.category(character) not in NOT_TEXT and unicodedata.bidirectional(character) not in REORDERING
