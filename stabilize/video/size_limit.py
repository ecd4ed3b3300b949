"""Keeping the output of a heavily compressed clip near its size.

At the default quality an encoder spends most of its bits on copying such a clip's artifacts. A short trial tells by
how much to raise crf. A cap on the bit rate would do without one, but would starve the busy parts of a long clip.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from math import log2
from statistics import mean

import av
from av.container import InputContainer

from stabilize.options import Encoding
from stabilize.video.decoding import Decoder, Loss, main_stream, packets
from stabilize.video.encoders import TUNINGS, new_encoder
from stabilize.video.feeder import Feeder
from stabilize.video.picture_format import PictureFormat
from stabilize.video.source import VideoFile, conformed, frame_of

COMPACT_CODECS = ("hevc", "vp9", "av1")
# The trial's size to aim for, over the input's. The limit is 2, but stabilized pictures cost up to a third more.
GROWTH = 1.4
GENEROUS_BITS_PER_PIXEL = 0.3  # from here up, an input needs no trial
RESIZED = 0.05  # of the area, and more than any padding: the input's bytes then say nothing of the output's
TRIAL_FRAMES = 24
FEWEST_TRIAL_FRAMES = 8
KEY_FRAME_SPAN = 240  # frames that one of our key frames serves


def within_size(encoding: Encoding, file: VideoFile, codec: av.Codec, written: PictureFormat) -> Encoding:
    """Return the encoding, with a crf above the default if no quality was given and the output would grow too much."""
    tuning = TUNINGS.get(codec.name)
    is_asked = encoding.crf is not None or encoding.bitrate is not None
    is_resized = (
        abs(written.layout.width * written.layout.height / (file.layout.width * file.layout.height) - 1) > RESIZED
    )
    if (
        is_asked
        or is_resized
        or file.spool
        or file.signal.codec not in COMPACT_CODECS
        or not (tuning and tuning.halving)
    ):
        return encoding
    own = _packets_from_the_middle(file)
    if len(own) < FEWEST_TRIAL_FRAMES:
        return encoding
    keys = max(sum(is_key for _, is_key in own), 1)
    sizes = [size for size, _ in own]
    # The trial's frames are the fair match, unless the input's encoder favoured them for following a key frame.
    own_bytes = min(_total(sizes[:TRIAL_FRAMES], keys, len(own)), sum(sizes))
    if 8 * own_bytes / (len(own) * file.layout.width * file.layout.height) > GENEROUS_BITS_PER_PIXEL:
        return encoding
    trial = _trial(file, codec, written, encoding)
    if len(trial) < FEWEST_TRIAL_FRAMES:
        return encoding
    excess = _total(trial, 1, len(own)) / (GROWTH * own_bytes)
    return replace(encoding, crf=min(round(tuning.crf + tuning.halving * log2(max(excess, 1))), tuning.coarsest))


def _total(sizes: list[int], keys: int, count: int) -> float:
    """Return the bytes of `count` frames, of which `keys` are like the first of these and the rest like the others."""
    return keys * sizes[0] + (count - keys) * mean(sizes[1:])


def _packets_from_the_middle(file: VideoFile) -> list[tuple[int, bool]]:
    """Return the size of each packet from a key frame on, and whether it is one."""
    with _at_the_middle(file) as (container, stream):
        found = packets(container, [stream], Loss())
        return [(packet.size, packet.is_keyframe) for packet in islice(found, KEY_FRAME_SPAN)]


def _trial(file: VideoFile, codec: av.Codec, written: PictureFormat, encoding: Encoding) -> list[int]:
    """Return the sizes of the first of those frames, encoded at the default quality."""
    encoder, feeder = new_encoder(codec, written, encoding, threads=True), Feeder(file.signal, written)
    encoded = []
    with _at_the_middle(file) as (_, stream):
        for number, stored in enumerate(conformed(islice(Decoder(stream, Loss()), TRIAL_FRAMES), file.layout)):
            picture = feeder.picture(frame_of(stored, file.signal))
            picture.pts, picture.time_base = number, written.period
            encoded += encoder.encode(picture)
    return [packet.size for packet in encoded + encoder.encode(None)]


@contextmanager
def _at_the_middle(file: VideoFile) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Yield the video at a key frame before the middle of what is read, since clips often open with black."""
    middle_s = file.first_s + max(Fraction((file.frame_count or 0) - TRIAL_FRAMES, 2), Fraction(0)) / file.signal.rate
    with file.reopen() as container:
        stream = main_stream(container, file.path)
        with suppress(av.FFmpegError):  # It then reads from the start.
            file.seek(container, stream, middle_s)
        yield container, stream
