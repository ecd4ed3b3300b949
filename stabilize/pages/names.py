"""What to call the videos or folders that are shown together."""

import os
from collections.abc import Sequence
from pathlib import Path

from stabilize.errors import OptionError


def names_for(paths: Sequence[Path], labels: Sequence[str] = ()) -> list[str]:
    """Return the user's labels, or else the shortest ends of the paths that tell them apart."""
    if labels and len(labels) != len(paths):
        raise OptionError(f"give --label once for each of the {len(paths)} inputs, not {len(labels)} times")
    parts = [Path(os.path.abspath(path)).parts for path in paths]  # noqa: PTH100 - a link keeps its own name
    length = 1
    while len({one[-length:] for one in parts}) < len(set(parts)):
        length += 1
    names = labels or [str(Path(*one[-length:])) for one in parts]
    return ["".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in name) for name in names]
