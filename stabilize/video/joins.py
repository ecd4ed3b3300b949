"""One clock for a transport or program stream whose own clock jumps, as where recordings were joined end to end.

All tracks move by the same amount at a join, so that sound stays in step however many there are.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction

import av

MAX_GAP_S = 10  # A longer step forward is a jump of the clock, and no pause.
MAX_STEP_BACK_S = Fraction(1, 20)  # less is a muxer's rounding
MAX_DELAY_S = 2  # from a picture's decoding to its showing
MARK_EVERY_S = 1  # at most, for the key frames that seeking may enter at


@dataclass
class Run:
    """Packets of one track between two jumps."""

    first_byte: int
    last_byte: int
    start_s: Fraction
    end_s: Fraction
    last_dts_s: Fraction
    packets: int = 0
    marks: list[tuple[Fraction, int]] = field(default_factory=list)  # the times and places of key frames
    shift_s: Fraction = Fraction(0)

    def goes_on_at(self, dts_s: Fraction) -> bool:
        """Whether a packet at this time follows with no jump."""
        return -MAX_STEP_BACK_S <= dts_s - self.last_dts_s <= MAX_GAP_S


class Joins:
    """Where a file's clock jumps, found by reading its packets without decoding them."""

    def __init__(self, packets: Iterable[av.Packet], video_index: int, until_s: float | None) -> None:
        self._runs: dict[int, list[Run]] = defaultdict(list)
        self._video = self._runs[video_index]
        sounds = self._scan(packets, until_s)
        if not self._video:
            return
        members: list[list[tuple[int, Run]]] = [[] for _ in self._video]
        for index, runs in self._runs.items():
            for number, run in enumerate(runs):
                members[number if index == video_index else self._recording_of(run)].append((index, run))
        ends_s: dict[int, Fraction] = {}
        for recording in members:
            # Each recording starts as early as it can without its picture or its sound overlapping the last one's.
            paced = [(index, run) for index, run in recording if index == video_index or index in sounds]
            shift_s = max((ends_s[index] - run.start_s for index, run in paced if index in ends_s), default=Fraction(0))
            ends_s |= {index: run.end_s + shift_s for index, run in paced}
            for _, run in recording:
                run.shift_s = shift_s

    @property
    def times_s(self) -> list[Fraction]:
        """When the picture of each recording but the first starts, on the one clock."""
        return [run.start_s + run.shift_s for run in self._video[1:]]

    @property
    def end_s(self) -> Fraction:
        """When the picture ends, as far as the file was read."""
        return self._video[-1].end_s + self._video[-1].shift_s

    def byte_before(self, time_s: Fraction) -> int:
        """Return the place in the file of a key frame no later than a time on the one clock."""
        return max((byte for run in self._video for at_s, byte in run.marks if at_s + run.shift_s <= time_s), default=0)

    def mended(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        """Yield the packets with their times on the one clock."""
        for packet, byte in _placed(packets):
            if runs := self._runs.get(packet.stream_index):
                run = runs[max(bisect_right(runs, byte, key=lambda run: run.first_byte) - 1, 0)]
                shift = round(run.shift_s / packet.time_base)
                packet.pts, packet.dts = (None if time is None else time + shift for time in (packet.pts, packet.dts))
            yield packet

    def _scan(self, packets: Iterable[av.Packet], until_s: float | None) -> set[int]:
        """Sort the packets into runs, and return the tracks that are sound."""
        sounds, earlier_s = set(), Fraction(0)
        for packet, byte in _placed(packets):
            if packet.dts is None:
                continue
            stream, tick = packet.stream, packet.time_base
            assert stream is not None
            runs, dts_s = self._runs[stream.index], packet.dts * tick
            start_s = (packet.dts + (packet.duration or 0) if packet.pts is None else packet.pts) * tick
            if len(runs) > 1 and runs[-1].packets == 1 and runs[-2].goes_on_at(dts_s) and stream.type == "video":
                earlier_s -= runs[-2].end_s - runs[-2].start_s if runs is self._video else 0
                runs.pop()  # One wrong time is no jump.
            # Subtitles and telemetry may say nothing for long enough to miss a jump.
            is_sparse = stream.type not in ("video", "audio")
            missed = is_sparse and runs and self._video and runs[-1].last_byte < self._video[-1].first_byte
            if not runs or missed or not runs[-1].goes_on_at(dts_s):
                earlier_s += runs[-1].end_s - runs[-1].start_s if runs and runs is self._video else 0
                runs.append(Run(byte, byte, start_s, start_s, dts_s))
            run = runs[-1]
            run.last_byte, run.last_dts_s, run.packets = byte, dts_s, run.packets + 1
            run.start_s, run.end_s = min(run.start_s, start_s), max(run.end_s, start_s + (packet.duration or 1) * tick)
            if stream.type == "audio":
                sounds.add(stream.index)
            elif runs is self._video:
                if packet.is_keyframe and (not run.marks or start_s >= run.marks[-1][0] + MARK_EVERY_S):
                    run.marks.append((start_s, byte))
                if until_s is not None and earlier_s + run.end_s - run.start_s > until_s + 2 * MAX_GAP_S:
                    break
        return sounds

    def _recording_of(self, run: Run) -> int:
        """Return the run of the picture that another track's run belongs with, which may start just before it."""
        around = max(bisect_right(self._video, run.first_byte, key=lambda video: video.first_byte) - 1, 0)

        here, following = self._video[around], self._video[min(around + 1, len(self._video) - 1)]
        fits_here, fits_next = (v.start_s - MAX_GAP_S <= run.start_s <= v.end_s + MAX_GAP_S for v in (here, following))
        leads_next = run.first_byte > max(here.last_byte, (here.first_byte + following.first_byte) / 2)
        return around + (following is not here and fits_next and (leads_next or not fits_here))


def _placed(packets: Iterable[av.Packet]) -> Iterator[tuple[av.Packet, int]]:
    """Yield each packet with its place in the file. Those that were stored as one have the place of the first."""
    places: dict[int, int] = defaultdict(int)
    for packet in packets:
        if (
            packet.pts is not None
            and packet.dts is not None
            and not 0 <= (packet.pts - packet.dts) * packet.time_base <= MAX_DELAY_S
        ):
            packet.pts = None  # FFmpeg has guessed it from a packet beyond a jump.
        if packet.pos is not None:
            places[packet.stream_index] = packet.pos
        yield packet, places[packet.stream_index]
