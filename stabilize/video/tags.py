"""Carrying an input's tags, timecode and chapters into the output."""

import re
from fractions import Fraction

import av
from av.container import InputContainer, OutputContainer

from stabilize.video.carriers import Span, clipped
from stabilize.video.containers import Container

# These describe the input's bytes, and would be false of the output. The timecode is set apart.
STALE = re.compile(
    r"(encoder|software|vendor_id|major_brand|minor_version|compatible_brands|timecode"
    r"|duration|bps|number_of_\w+|_statistics\w+"  # Matroska's
    r"|(\w+_)?um?id|\w+_ul|\w+_version_num|application_platform)(-\w+)?",  # MXF's
    re.IGNORECASE,
)
# What players read from MP4 and MOV alike. Other tags need Apple's keyed list, which FFmpeg writes in their place.
PLAIN_TAGS = {"creation_time", "title", "artist", "album", "comment", "copyright", "date", "genre", "location"}
UNMISSED = {"handler_name", "language", "service_name", "service_provider"}


def fresh(tags: dict[str, str]) -> dict[str, str]:
    """Return the tags that stay true of an output."""
    return {key: value for key, value in tags.items() if not STALE.fullmatch(key)}


def carry_tags(source: InputContainer, output: OutputContainer, kind: Container, *, has_cover: bool) -> list[str]:
    """Give the output the file's own tags, and return what could not be kept."""
    tags = fresh(source.metadata)
    if source.format.name == "matroska,webm" and kind.is_quicktime:
        tags = {key.lower(): value for key, value in tags.items()}  # Matroska stores names in capitals.
    output.metadata.update(tags)
    # QuickTime's reader repeats a tag with its language: location-eng.
    names = {re.sub(r"-[a-z]{3}$", "", key.lower()) for key in tags} - UNMISSED
    lost = set() if kind.tags is None else names - set(kind.tags)
    if kind.is_quicktime and names - PLAIN_TAGS:
        if has_cover:  # which lives in the plain list
            lost = names - PLAIN_TAGS
        elif kind.tags is None:
            output.container_options["movflags"] = "use_metadata_tags"
    return [f"tags ({', '.join(sorted(lost))})"] if lost else []


def carry_chapters(source: InputContainer, output: OutputContainer, kind: Container, span: Span) -> list[str]:
    """Give the output the chapters that fall within it, and return what could not be kept."""
    chapters = []
    for chapter in source.chapters():
        tick = Fraction(chapter["time_base"] or 1)
        start, duration = clipped(chapter["start"], chapter["end"] - chapter["start"], tick, span)
        if duration >= 0:
            chapter["start"] = start - round(span.zero_s / tick)
            chapter["end"] = chapter["start"] + duration
            chapters.append(chapter)
    if chapters and not kind.chapters:
        return ["chapters"]
    output.set_chapters(chapters)
    return []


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
