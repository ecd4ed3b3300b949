"""The one list of what an input holds besides its samples. A writer takes from it, and what is left is reported."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from stabilize.video.picture_format import PictureFormat
from stabilize.video.pixels import SAMPLINGS

ORDINARY_PRIMARIES = (0, 1, 2, 5, 6, 7)  # BT.709's, BT.601's or none, which look all but the same

Notify = Callable[[str], None]
"""Called with a line for the user."""


@dataclass(frozen=True)
class Written:
    """What went into an output."""

    frames: int
    codec: str
    size: tuple[int, int]  # as stored: a codec may need it even, and images are turned upright


class Item(NamedTuple):
    """One thing that an input holds."""

    kind: Literal["picture", "track", "tag", "chapters", "timecode", "times", "image tag"]
    name: str  # for the user; empty for what nobody would miss
    value: Any = None  # for the writer: a track's index, a tag's key and text, a timecode, an image tag's field


def picture_contents(form: PictureFormat) -> list[Item]:
    """Return what pictures of a format have that others may lack."""
    layout = form.layout
    has = {
        f"{layout.depth}-bit depth": layout.depth > 8,
        f"{':'.join(SAMPLINGS[layout.chroma_step])} colour": layout.family == "yuv" and layout.chroma_step[1] == 1,
        "colour": layout.family != "gray",
        "transparency": layout.alpha,
        "HDR": form.is_hdr,
        "wide colour": not form.is_hdr and form.primaries not in ORDINARY_PRIMARIES,
        "HDR10 mastering data": bool(form.mastering or form.light_level),
        "ICC profile": bool(form.icc),
        "pixel aspect": form.aspect not in (None, 1),
    }
    return [Item("picture", name) for name in (*filter(has.get, has), *form.uncarried)]


def report_losses(
    own: PictureFormat, written: PictureFormat, contents: Iterable[Item], keep: Callable[[Item], bool]
) -> str | None:
    """Offer each item to `keep`, which says whether the output has it now. Return the line that names the rest."""
    shown = {item.name for item in picture_contents(written)}
    if written.layout.depth >= own.layout.depth:
        shown.add(f"{own.layout.depth}-bit depth")
    if _pixels_to_a_colour(written) <= _pixels_to_a_colour(own):
        shown.add(f"{':'.join(SAMPLINGS[own.layout.chroma_step])} colour")
    lost = [item for item in picture_contents(own) if item.name not in shown]
    lost += [item for item in contents if not keep(item) and item.name]
    tracks = Counter(item.name for item in lost if item.kind == "track")
    tags = sorted({item.name for item in lost if item.kind == "tag"})

    def words(item: Item) -> str:
        if item.kind == "track":
            return f"{tracks[item.name]} {item.name}{'s' * (tracks[item.name] > 1)}"
        return f"tags ({', '.join(tags)})" if item.kind == "tag" else item.name

    return f"not kept: {', '.join(dict.fromkeys(map(words, lost)))}" if lost else None


def _pixels_to_a_colour(form: PictureFormat) -> int:
    across, down = form.layout.chroma_step
    return across * down
