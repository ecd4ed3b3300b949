"""Reading and writing clips, and carrying every other track and tag across."""

from stabilize.options import Encoding
from stabilize.video.clips import Source, open_clip, read_rgb, write_clip, write_rgb
from stabilize.video.finding import find_clips
from stabilize.video.pixels import from_rgb, to_rgb

__all__ = ["Encoding", "Source", "find_clips", "from_rgb", "open_clip", "read_rgb", "to_rgb", "write_clip", "write_rgb"]
