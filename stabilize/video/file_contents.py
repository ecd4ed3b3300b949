"""What a video file holds besides the samples of its main video."""

import av
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream

from stabilize.video.contents import Item
from stabilize.video.decoding import codec_of
from stabilize.video.tags import tag_items, timecode_of

TRACK_NAMES = {"audio": "sound", "subtitle": "subtitle", "video": "video"}


def contents_of(file: InputContainer, main: av.VideoStream) -> list[Item]:
    """Return the items of a file that has just been opened."""
    others = [stream for stream in file.streams if stream.index != main.index and not _is_rewritten(stream)]
    items = [Item("track", _name(stream), stream.index) for stream in others] + tag_items(file)
    if file.chapters():
        items.append(Item("chapters", "chapters"))
    if timecode := timecode_of(file, main):
        items.append(Item("timecode", "timecode", timecode))
    return [*items, Item("times", "frame times")]


def is_cover(stream: Stream) -> bool:
    """Whether a track is cover art."""
    return bool(stream.disposition & Disposition.attached_pic)


def _is_rewritten(stream: Stream) -> bool:
    """Whether this is QuickTime's track of chapter titles or of one timecode, which the muxer makes anew."""
    is_timecode = "timecode" in stream.metadata and stream.frames <= 1
    is_chapters = codec_of(stream) == "bin_data" and stream.discard == Discard.all
    return stream.type == "data" and (is_timecode or is_chapters)


def _name(stream: Stream) -> str:
    if is_cover(stream):
        return "cover picture"
    return "attachment" if stream.type == "attachment" else f"{TRACK_NAMES.get(stream.type, 'telemetry')} track"
