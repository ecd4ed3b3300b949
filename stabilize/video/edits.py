"""QuickTime's edit lists that change speed, as for slow motion. FFmpeg plays every edit at full speed."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

import av

from stabilize.video.quicktime import Box, after_dates
from stabilize.video.timing import fraction

PAUSE = -1  # the media time of an edit that shows nothing


@dataclass(frozen=True)
class Edit:
    """A stretch of a track's media, and when it plays."""

    start_s: Fraction
    end_s: Fraction
    shown_s: Fraction
    speed: Fraction

    def shown(self, media_s: Fraction) -> Fraction:
        """Return when a moment of the media plays."""
        return self.shown_s + (media_s - self.start_s) / self.speed


def edits_of(header: Box, track: Box) -> list[Edit]:
    """Return a track's edits in the order of playing."""
    table = track.read("edts/elst")
    entry = struct.Struct(">Qqi" if table[:1] == b"\1" else ">Iii")
    movie_ticks, media_ticks = after_dates(header.read("moov/mvhd")) or 1, after_dates(track.read("mdia/mdhd")) or 1
    edits, shown_s = [], Fraction(0)
    for place in range(8, len(table) - entry.size + 1, entry.size):
        duration, start, rate = entry.unpack_from(table, place)
        duration_s, start_s, speed = (
            Fraction(duration, movie_ticks),
            Fraction(start, media_ticks),
            Fraction(rate, 1 << 16),
        )
        if start != PAUSE and speed > 0:
            edits.append(Edit(start_s, start_s + duration_s * speed, shown_s, speed))
        shown_s += duration_s
    return edits


def plays_in_order(edits: Sequence[Edit]) -> bool:
    """Whether no edit goes back in the media, beyond rounding."""
    return all(after.start_s >= (before.start_s + before.end_s) / 2 for before, after in pairwise(edits))


def edit_at(edits: Sequence[Edit], media_s: Fraction) -> Edit | None:
    """Return the edit that plays a moment of the media, if any does."""
    return next((edit for edit in reversed(edits) if edit.start_s <= media_s < edit.end_s), None)


def edited_pictures(
    pictures: Iterable[av.VideoFrame], edits: Sequence[Edit], tick: Fraction
) -> Iterator[av.VideoFrame]:
    """Yield the pictures that play, at the times when they do."""
    for picture in pictures:
        media_s = (picture.pts or 0) * tick
        if edit := edit_at(edits, media_s):
            picture.pts, picture.duration = round(edit.shown(media_s) / tick), round(picture.duration / edit.speed)
            yield picture


def edited_packet(packet: av.Packet, edits: Sequence[Edit]) -> av.Packet | None:
    """Return a packet at the time when it plays, or None. Sound needs those before the first edit, to settle."""
    tick = packet.time_base
    media_s = (packet.pts or 0) * tick
    edit = edits[0] if media_s < edits[0].start_s else edit_at(edits, media_s)
    if edit is None:
        return None
    packet.pts = packet.dts = round(edit.shown(media_s) / tick)
    packet.duration = round((packet.duration or 0) / edit.speed)
    return packet


def edited_sound(frame: av.AudioFrame, edits: Sequence[Edit]) -> Iterator[av.AudioFrame]:
    """Yield the pieces of some sound that play, each at its edit's speed: slower sound is lower, as from a tape."""
    rate, start_s = frame.sample_rate, (frame.pts or 0) * fraction(frame.time_base or 1)
    width = 1 if frame.format.is_planar else frame.layout.nb_channels
    for edit in edits:
        first, last = (min(max(round((s - start_s) * rate), 0), frame.samples) for s in (edit.start_s, edit.end_s))
        if first < last:
            samples = frame.to_ndarray()[:, first * width : last * width].copy()
            piece = av.AudioFrame.from_ndarray(samples, frame.format.name, frame.layout.name)
            piece.sample_rate = max(round(rate * edit.speed), 1)
            piece.time_base = Fraction(1, rate)
            piece.pts = round(edit.shown(start_s + Fraction(first, rate)) * rate)
            yield piece
