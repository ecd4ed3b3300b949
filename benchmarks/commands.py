"""Every command and API call on a small and a large generated input, each beside its floor or its peer.

`weights pull` is left out: it is one download.
"""

import argparse
import json
import random
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import (
    EXAMPLE,
    OUR_X264,
    STABILIZE,
    Command,
    FFmpeg,
    Job,
    JobError,
    cost_of,
    costs_of,
    output_of,
    print_heading,
    print_row,
)

from stabilize.pages.votes import KEY_FILE, QUESTIONS, VOTES_FOLDER, VOTES_FORMAT

COLUMNS = ("command", "input", "seconds", "MB", "floor or peer", "its seconds", "ratio")
READ_IMAGES = "import cv2, pathlib; [cv2.imread(str(p), -1) for d in sys.argv[1:] for p in pathlib.Path(d).glob('*')]"
ECC = (
    "import cv2, numpy; a, b = (cv2.imread(p, 0) for p in sys.argv[1:]);"
    "cv2.findTransformECC(a, b, numpy.eye(3, dtype='f'), cv2.MOTION_HOMOGRAPHY)"
)
ARRAYS = "from stabilize.video import read_rgb; frames = read_rgb(sys.argv[1]);"


@dataclass(frozen=True)
class Size:
    height: int
    frames: int
    clips: int  # in a batch or a study, of BATCH_FRAMES each
    rgbd: str
    views: int
    steps: int
    participants: int


SIZES = {"small": Size(360, 60, 2, "320x240", 5, 2, 5), "large": Size(1080, 180, 6, "640x480", 40, 30, 2000)}
BATCH_FRAMES = 30
RUN_OPTIONS = (
    "--smooth 2",
    "--path cinema",
    "--path lock",
    "--borders crop",
    "--zoom 1.15",
    "--level 0",
    "--follow 40%,40%,20%,20%",
    "--ignore 0,0,20%,20%",
    "--size 320x180",
    "--analysis kept.zip",
)
TWO_LABELS = ("--label", "a", "--label", "b")


class Inputs:
    """The inputs of one size, each made when it is first needed."""

    def __init__(self, size: Size, folder: Path, ffmpeg: FFmpeg) -> None:
        self.size, self._folder, self._ffmpeg = size, folder, ffmpeg

    @cached_property
    def clip(self) -> Path:
        return self._ffmpeg.generate(self._folder / "long" / "clip.mp4", self.size.height, self.size.frames)

    @cached_property
    def short(self) -> Path:
        return self._ffmpeg.generate(self._folder / "short" / "clip.mp4", self.size.height, BATCH_FRAMES)

    @cached_property
    def card(self) -> Path:
        (card := self._folder / "card").mkdir()
        for number in range(self.size.clips):
            shutil.copy(self.short, card / f"{number}.mp4")
        return card

    @cached_property
    def sequence(self) -> Path:
        shape = ("--size", self.size.rgbd, "--frames", self.size.views)
        command = [STABILIZE, "synth", "--kind", "rgbd", "--count", 1, *shape, "-o", self._folder / "rgbd"]
        return Path(output_of(command).strip())

    @cached_property
    def pair(self) -> list[Path]:
        """Colour, depth, colour, depth."""
        return [sorted((self.sequence / kind).iterdir())[index] for index in (0, 1) for kind in ("rgb", "depth")]

    @property
    def camera(self) -> str:
        return ",".join((self.sequence / "camera.txt").read_text().split()[:4])

    @cached_property
    def voted(self) -> Path:
        """A study with votes drawn at random."""
        study, draw = self._folder / "study", random.Random(0)
        output_of([STABILIZE, "study", "create", self.card, self.card, *TWO_LABELS, "--size", 64, "-o", study])
        header = VOTES_FORMAT | {"study": json.loads((study / KEY_FILE).read_text())["study"]}
        for person in range(self.size.participants):
            votes = [{"clip": clip} | {one: draw.randrange(2) for one in QUESTIONS} for clip in range(self.size.clips)]
            stored = header | {"participant": person, "votes": votes}
            (study / VOTES_FOLDER / f"{person}.json").write_text(json.dumps(stored))
        return study


Floor = tuple[str, Job]
Case = Callable[[], tuple[Command, Floor]]


def cli(*words: object) -> Command:
    return [STABILIZE, *words]


def python(code: str, *arguments: object) -> Command:
    return [sys.executable, "-c", f"import sys\n{code}", *arguments]


def api(call: str, *arguments: object, before: str = "") -> Command:
    return python(f"import stabilize; {before}{call}", *arguments)


def cases(data: Inputs, ffmpeg: FFmpeg) -> dict[str, Case]:
    """Return, by name, what makes a case's inputs and gives its command and its floor."""
    size = data.size

    def transcoding(clip: Path, times: int = 1) -> Floor:
        return "transcode", [ffmpeg.transcode(clip)] * times

    def decoding(times: int = 1) -> Floor:
        return "decode", [ffmpeg.decode(data.clip)] * times

    def stacking(clip: Path, times: int = 1) -> Floor:
        return "FFmpeg hstack", [ffmpeg.stack(clip)] * times

    def importing(module: str) -> Floor:
        return f"import {module}", [python(f"import {module}")]

    def reading_rgb() -> Floor:
        return "decode to arrays", [python(f"{ARRAYS} sum(1 for _ in frames)", data.clip)]

    def reading_pair() -> Floor:
        return "read the images", [python("import cv2; [cv2.imread(p, -1) for p in sys.argv[1:]]", *data.pair)]

    def run(clip: Path, *more: object) -> Command:
        return cli("run", clip, "-o", "done" if clip.is_dir() else "out.mkv", *OUR_X264, *more)

    def steered(option: str) -> Case:
        return lambda: (run(data.clip, *option.split()), transcoding(data.clip))

    def synth(kind: str) -> Case:
        return lambda: (cli("synth", "-o", "out", "--kind", kind, "--count", size.clips), importing("torch"))

    def train(model: str) -> Case:
        return lambda: (cli("train", "--model", model, "--steps", size.steps), importing("torch"))

    return {
        "--help": lambda: (cli("--help"), importing("typer")),
        "run": lambda: (run(data.clip), transcoding(data.clip)),
        "run FOLDER": lambda: (run(data.card, "--jobs", 2), transcoding(data.short, size.clips)),
        **{f"run {option}": steered(option) for option in RUN_OPTIONS},
        "run --method blind": lambda: (run(data.clip, "--method", "blind"), transcoding(data.clip)),
        "run --method dgp": lambda: (run(data.short, "--method", "dgp"), transcoding(data.short)),
        "score": lambda: (cli("score", data.clip), decoding()),
        "score --reference": lambda: (cli("score", data.clip, "--reference", data.clip), decoding(2)),
        "score --plot": lambda: (cli("score", data.clip, "--plot", "paths.png"), decoding()),
        "compare video": lambda: (cli("compare", data.clip, data.clip, "-o", "out.mp4"), stacking(data.clip)),
        "compare page": lambda: (cli("compare", data.clip, data.clip, "-o", "out.html"), stacking(data.clip)),
        "study create": lambda: (
            cli("study", "create", data.card, data.card, *TWO_LABELS),
            stacking(data.short, size.clips),
        ),
        "study report": lambda: (cli("study", "report", data.voted, "-o", "out.png"), importing("matplotlib.figure")),
        "dgp": lambda: (cli("dgp", data.short.parent), transcoding(data.short)),
        **{f"synth --kind {kind}": synth(kind) for kind in ("shaky", "refiner", "rgbd")},
        **{f"train --model {model}": train(model) for model in ("stabilizer", "refiner", "aligner")},
        "align pair": lambda: (
            cli("align", *data.pair, "--camera", data.camera, "--depth-scale", 5000),
            reading_pair(),
        ),
        "align sequence": lambda: (
            cli("align", data.sequence),
            ("read the images", [python(READ_IMAGES, data.sequence / "rgb", data.sequence / "depth")]),
        ),
        "align images": lambda: (cli("align", *data.pair[::2]), ("OpenCV ECC", [python(ECC, *data.pair[::2])])),
        "weights list": lambda: (cli("weights", "list"), importing("numpy")),
        "run()": lambda: (api("stabilize.run(sys.argv[1], 'out.mkv')", data.clip), transcoding(data.clip)),
        "run_many()": lambda: (
            api("[one.result.frames for one in stabilize.run_many(sys.argv[1:], 'done')]", data.card),
            transcoding(data.short, size.clips),
        ),
        "stabilize_arrays()": lambda: (
            api("sum(1 for _ in stabilize.stabilize_arrays(frames))", data.clip, before=ARRAYS),
            reading_rgb(),
        ),
        "score()": lambda: (api("stabilize.score(sys.argv[1])", data.clip), decoding()),
        "score_arrays()": lambda: (api("stabilize.score_arrays(frames)", data.clip, before=ARRAYS), reading_rgb()),
        "compare()": lambda: (api("stabilize.compare(sys.argv[1:] * 2, 'out.mp4')", data.clip), stacking(data.clip)),
        "align()": lambda: (
            api(f"stabilize.align(*sys.argv[1:], ({data.camera}), depth_scale=5000)", *data.pair),
            reading_pair(),
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="time only the cases whose names start with these")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--repeats", type=int, choices=range(1, 100), metavar="N", default=1)
    arguments = parser.parse_args()
    ffmpeg, failed = FFmpeg(), False
    cost_of([cli("run", EXAMPLE, "--end", 0.5, "-o", "out.mp4")])  # The first run after installing compiles.
    for label in arguments.sizes:
        print(f"{label}: {SIZES[label]}")
    print_heading(ffmpeg, arguments.repeats, COLUMNS)
    for label in arguments.sizes:
        with TemporaryDirectory() as folder:
            for name, case in cases(Inputs(SIZES[label], Path(folder), ffmpeg), ffmpeg).items():
                if not name.startswith(tuple(arguments.names or [""])):
                    continue
                command, (floor_name, floor_job) = case()
                try:
                    ours, floor = costs_of({"ours": [command], "floor": floor_job}, arguments.repeats).values()
                except JobError as error:
                    print(f"{name}, {label}: {error}", file=sys.stderr)
                    failed = True
                    continue
                beside = (floor_name, f"{floor.wall_s:.2f}", f"{ours.wall_s / floor.wall_s:.1f}x")
                print_row([f"`{name}`", label, f"{ours.wall_s:.2f}", f"{ours.peak_mb:.0f}", *beside])
    sys.exit(failed)


if __name__ == "__main__":
    main()
