"""Fonts for users' own labels, in any script, on charts and in the side-by-side video."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from matplotlib import get_data_path
from matplotlib.ft2font import FT2Font
from noto_cjk_sans_jp_regular import FONT_PATH

USUAL_FONT = Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
EAST_ASIAN_FONT = Path(str(FONT_PATH))


@dataclass(frozen=True)
class Label:
    """Text that can be drawn, and the font of each of its characters."""

    text: str
    fonts: dict[str, Path]


def drawable(names: Sequence[str], kind: str, notify: Callable[[str], None]) -> list[Label]:
    """Return a label for each name. One that the installed fonts cannot spell becomes its `kind` and number."""
    usual = FT2Font(str(USUAL_FONT))
    labels = []
    for number, name in enumerate(names, 1):
        text = "".join(c if usual.get_char_index(ord(c)) else _plain(c) for c in unicodedata.normalize("NFC", name))
        if (fonts := _fonts_of(text)) is None:
            text = f"{kind} {number}"
            fonts = dict.fromkeys(text, USUAL_FONT)
            notify(f'{name} is drawn as "{text}": install a font that has its letters, such as one of the Noto family')
        labels.append(Label(text, fonts))
    return labels


def _plain(character: str) -> str:
    """Return what does as well as a space, a joiner or a variation selector, none of which needs a font of its own."""
    if unicodedata.category(character) == "Cf" or "VARIATION SELECTOR" in unicodedata.name(character, ""):
        return ""
    return " " if character.isspace() else character


def _fonts_of(text: str) -> dict[str, Path] | None:
    fonts: dict[str, Path] = {}
    for file, font in _fonts():
        fonts = {c: file for c in text if font.get_char_index(ord(c))} | fonts
        if len(fonts) == len(set(text)):
            return fonts
    return None


def _fonts() -> Iterator[tuple[Path, FT2Font]]:
    """Yield the fonts that come with us, and then those of the system: regular and sans-serif ones first."""
    yield from ((file, FT2Font(str(file))) for file in (USUAL_FONT, EAST_ASIAN_FONT))
    from matplotlib.font_manager import findSystemFonts  # Its own list of fonts misses any that came after it.

    for file in sorted(findSystemFonts(), key=lambda file: ("Regular" not in file, "Sans" not in file, file)):
        with suppress(OSError, RuntimeError):
            font = FT2Font(file)
            # macOS's LastResort has a box for every character.
            if font.scalable and "LastResort" not in font.family_name:
                yield Path(file), font
