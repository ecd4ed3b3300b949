"""A file's tags, timecode and chapters, and what stays true of them in an output."""

import re
from fractions import Fraction

import av
from av.container import InputContainer, OutputContainer

from stabilize.video.carriers import Span, clipped
from stabilize.video.containers import Container
from stabilize.video.contents import Item
from stabilize.video.timing import fraction

# These describe the input's bytes, and would be false of the output. The timecode is set apart.
STALE = re.compile(
    r"(encoder|software|vendor_id|major_brand|minor_version|compatible_brands|timecode|alpha_mode"
    r"|duration|bps|number_of_\w+|_statistics\w+"  # Matroska's
    r"|(\w+_)?um?id|\w+_ul|\w+_version_num|application_platform)(-\w+)?",  # MXF's
    re.IGNORECASE,
)
UNMISSED = {"handler_name", "language", "service_name", "service_provider"}


def fresh(tags: dict[str, str]) -> dict[str, str]:
    """Return the tags that stay true of an output."""
    return {key: value for key, value in tags.items() if not STALE.fullmatch(key)}


def tag_items(file: InputContainer) -> list[Item]:
    """Return the file's own tags."""
    tags = fresh(file.metadata)
    if file.format.name == "matroska,webm":  # which stores names in capitals
        tags = {key.lower().replace("iso6709", "ISO6709"): text for key, text in tags.items()}
    # QuickTime's reader repeats a tag with its language: location-eng.
    tags = {key: text for key, text in tags.items() if not (key[-4:-3] == "-" and tags.get(key[:-4]) == text)}
    return [Item("tag", "" if key.lower() in UNMISSED else key.lower(), (key, text)) for key, text in tags.items()]


def carry_chapters(source: InputContainer, output: OutputContainer, kind: Container, span: Span) -> bool:
    """Give the output the chapters that fall within it, and return whether it holds them."""
    chapters = []
    for chapter in source.chapters():
        tick = fraction(chapter["time_base"] or 1)
        start, duration = clipped(chapter["start"], chapter["end"] - chapter["start"], tick, span)
        if duration >= 0:
            chapter["start"] = start - round(span.zero_s / tick)
            chapter["end"] = chapter["start"] + duration
            chapters.append(chapter)
    if kind.chapters:
        output.set_chapters(chapters)
    return kind.chapters or not chapters


def timecode_of(source: InputContainer, main: av.VideoStream) -> str | None:
    """Return the timecode of the first frame, wherever the file keeps it."""
    holders = (main.metadata, source.metadata, *(stream.metadata for stream in source.streams))
    return next((value for tags in holders for key, value in tags.items() if key.lower() == "timecode"), None)


def advanced(timecode: str, frames: int, rate: Fraction, fields: int = 1) -> str:
    """Return the timecode `frames` later, counted at `rate`, which is `fields` times the one it was written at."""
    match = re.fullmatch(r"(\d+):(\d+):(\d+)([:;.])(\d+)", timecode)
    if match is None or (not frames and fields == 1):
        return timecode
    hours, minutes, seconds, number = (int(match[group]) for group in (1, 2, 3, 5))
    fps, minutes = max(round(rate), 1), hours * 60 + minutes
    # Drop-frame timecode skips the first numbers of nine minutes in ten.
    dropped = fps // 15 if match[4] != ":" and fps % 30 == 0 else 0
    count = (minutes * 60 + seconds) * fps + number * fields - dropped * (minutes - minutes // 10) + frames
    tens, rest = divmod(count, 600 * fps - 9 * dropped)
    count += dropped * (9 * tens + max(rest - dropped, 0) // (60 * fps - dropped))
    seconds, number = divmod(count, fps)
    return f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{match[4]}{number:02}"
