"""Timing whole commands, and the FFmpeg commands and clips that the benchmarks share. Linux and macOS.

It imports nothing large, because a child's peak memory is never reported below its parent's.
"""

import os
import platform
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile
from threading import Event, Thread

import psutil

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "shaky.mp4"
EXAMPLE_FRAMES = 90
STABILIZE = Path(sys.executable).with_name("stabilize")
PRESET, CRF = "veryfast", 18
X264 = ("-c:v", "libx264", "-preset", PRESET, "-crf", CRF)
OUR_X264 = ("--codec", "libx264", "--preset", PRESET, "--crf", CRF)
RSS_BYTES = 1 if sys.platform == "darwin" else 1024
CORES = os.process_cpu_count()

Command = Sequence[object]
Job = Sequence[Command]
"""Commands that run one after another, in an empty folder."""


class JobError(Exception):
    """A command failed, so its time means nothing."""


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float


def cost_of(job: Job) -> Cost:
    """Run a job once."""
    cpu_s = peak_mb = 0.0
    with TemporaryDirectory() as folder, TemporaryFile() as log:
        started = time.perf_counter()
        for command in job:
            words = list(map(str, command))
            child = subprocess.Popen(words, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            with _watched(child.pid) as sums:
                _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
            if child.returncode:
                log.seek(0)
                last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise JobError(f"{Path(words[0]).name} ended with status {child.returncode}: {last_line}")
            cpu_s += usage.ru_utime + usage.ru_stime
            peak_mb = max(peak_mb, max(usage.ru_maxrss * RSS_BYTES, *sums) / 1e6)
        return Cost(time.perf_counter() - started, cpu_s, peak_mb)


@contextmanager
def _watched(pid: int) -> Iterator[list[int]]:
    """Yield a list that gathers the resident bytes of a process and its children together, ten times a second."""
    sums, ended = [0], Event()

    def watch() -> None:
        while not ended.wait(0.1):
            with suppress(psutil.Error):
                parent = psutil.Process(pid)
                sums.append(sum(one.memory_info().rss for one in (parent, *parent.children())))

    Thread(target=watch).start()
    try:
        yield sums
    finally:
        ended.set()


def costs_of(jobs: dict[str, Job], repeats: int) -> dict[str, Cost]:
    """Return each job's median times and largest peak. The jobs take turns, so that a slow spell hits them all."""
    rounds = [[cost_of(job) for job in jobs.values()] for _ in range(repeats)]
    return {
        name: Cost(median(c.wall_s for c in costs), median(c.cpu_s for c in costs), max(c.peak_mb for c in costs))
        for name, costs in zip(jobs, zip(*rounds, strict=True), strict=True)
    }


def output_of(command: Command) -> str:
    """Run a command that is not being timed."""
    return subprocess.run(list(map(str, command)), check=True, text=True, stdout=subprocess.PIPE).stdout


class FFmpeg:
    """The peers and the floors."""

    def __init__(self) -> None:
        named = os.environ.get("FFMPEG")
        if named is None:
            from imageio_ffmpeg import get_ffmpeg_exe  # Its vid.stab is newer and faster than most systems'.

            named = get_ffmpeg_exe()
        program = shutil.which(named)
        if program is None or "vidstabtransform" not in output_of([program, "-hide_banner", "-filters"]):
            sys.exit(f"{named} is not an FFmpeg with vid.stab; set FFMPEG to one")
        self.version = output_of([program, "-version"]).split()[2]
        self.start = (Path(program).absolute(), "-nostdin", "-y", "-v", "error")

    def decode(self, clip: Path, filters: str = "null", *, seconds: float | None = None) -> Command:
        return [*self._reading(clip, filters, seconds), "-f", "null", "-"]

    def transcode(
        self, clip: Path, filters: str = "null", *, output: Path = Path("out.mkv"), seconds: float | None = None
    ) -> Command:
        return [*self._reading(clip, filters, seconds), *X264, "-map", "0:a?", "-c:a", "copy", output]

    def vidstab(self, clip: Path, settings: str = "", *, output: Path, seconds: float | None = None) -> Job:
        detect = self.decode(clip, "vidstabdetect=result=motion.trf", seconds=seconds)
        transform = f"vidstabtransform=input=motion.trf{settings}"
        return [detect, self.transcode(clip, transform, output=output, seconds=seconds)]

    def stack(self, clip: Path) -> Command:
        return [*self.start, "-i", clip, "-i", clip, "-filter_complex", "hstack", *X264, "-an", "out.mp4"]

    def generate(self, path: Path, height: int, frames: int) -> Path:
        """Write the example clip back and forth at another size, with a sensor's grain for the codecs to work on."""
        there_and_back = "split[a][b];[b]reverse[c];[a][c]concat"
        endless = f"{there_and_back},loop=-1:{2 * EXAMPLE_FRAMES},setpts=N/30/TB"
        filters = f"{endless},scale=-2:{height}:flags=lanczos,noise=c0s=5:c0f=t"
        path.parent.mkdir(parents=True, exist_ok=True)
        output_of([*self.start, "-i", EXAMPLE, "-filter_complex", filters, "-frames:v", frames, "-r", 30, *X264, path])
        return path

    def _reading(self, clip: Path, filters: str, seconds: float | None) -> Command:
        # Like `run`, it keeps the frames as they are stored: neither turned nor repeated.
        source = ("-noautorotate", *(("-t", seconds) if seconds else ()), "-i", f"file:{clip}", "-map", "0:V:0")
        return [*self.start, *source, "-vf", filters, "-fps_mode", "passthrough"]


def print_heading(ffmpeg: FFmpeg, repeats: int, columns: Sequence[str]) -> None:
    """Say what the figures were measured with, and start a Markdown table."""
    print(f"{CORES} {platform.machine()} cores, FFmpeg {ffmpeg.version}, x264 {PRESET} at crf {CRF}.")
    print(f"Whole commands, start-up included; wall seconds, the median of {repeats}.\n")
    print_columns(columns)


def print_columns(columns: Sequence[str]) -> None:
    """Start a Markdown table."""
    print_row(columns)
    print_row(["---"] + ["--:"] * (len(columns) - 1))


def print_row(cells: Sequence[object]) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
