"""`stabilize dgp`: a folder of shaky clips becomes a folder of training pairs, each clip beside its stable twin."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from stabilize import methods
from stabilize.api.jobs import Outcome, run_jobs
from stabilize.core.files import StrPath, check_replaceable, whole_folder
from stabilize.core.progress import Progress, counted, silent
from stabilize.errors import InputError, OutputError
from stabilize.methods.dgp import pair_folder
from stabilize.methods.dgp.method import weight_files
from stabilize.methods.dgp.pair_folder import LOSSLESS, TWIN_FILES, Pair
from stabilize.methods.dgp.plugin import Interpolator
from stabilize.metrics import Scores, score
from stabilize.motion.record import Kind
from stabilize.networks import runtime, store
from stabilize.options import Device, Encoding, Options, Reading
from stabilize.video import find_clips, open_clip
from stabilize.video.images import images_in
from stabilize.video.writer import write_video

FEWEST_FRAMES = 5  # the stabilizer's window
STEADY_PX = 0.3  # a twin with less jitter than this is good, whatever its original had
MOST_JITTER_LEFT = 0.5
MOST_UNMATCHED = 0.2  # of the frames
LEAST = {"sharpness": 0.7, "cropping": 0.95, "distortion": 0.9}
FINGERPRINT_BYTES = 1 << 20  # read from each end of a file


@dataclass(frozen=True)
class Job:
    """One clip, and the pair that it becomes."""

    input: Path
    name: str
    source: dict[str, Any]  # as the manifest records it
    earlier: Pair | None  # what an earlier run made of it


def make_pairs(
    raw: StrPath,
    output: StrPath = "pairs",
    *,
    k: int = Options.k,
    m: int = Options.m,
    interpolator: Interpolator | None = None,
    weights: str | None = None,
    device: Device = "auto",
    fps: float | None = None,
    crf: float | None = None,
    overwrite: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Iterator[Outcome[Job, Pair | None]]:
    """Make a pair of each clip under `raw`, and yield each outcome as it ends, once the manifest holds it.

    A clip that an earlier run finished is skipped, unless `overwrite`: its outcome has neither result nor error.
    Twins are lossless, or H.264 if `crf` is given. `fps` is the rate of folders of images.
    """
    folder = Path(output).absolute()
    if weights and Path(weights).exists():
        weights = str(Path(weights).absolute())  # a cluster's workers have a working folder of their own
    options = Options(method="dgp", k=k, m=m, interpolator=interpolator, weights=weights, device=device)
    if scheduler is None:
        runtime.choose_device(device)
    settings: dict[str, Any] = {"k": k, "m": m, "crf": crf, "fps": Reading(fps=fps).fps}
    settings["interpolator"] = interpolator and getattr(interpolator, "__name__", type(interpolator).__name__)
    settings |= {model: store.checksum(store.read(path, model)[1]) for model, path in weight_files(weights).items()}
    work = _Work(folder, options, settings, LOSSLESS if crf is None else Encoding(codec="h264", crf=crf), overwrite)
    planned = _plan(Path(raw), folder, overwrite)
    written = [folder / job.name / file for job in planned if not work.keeps(job) for file in TWIN_FILES.values()]
    check_replaceable(written, [job.input for job in planned])
    for outcome in run_jobs(work, planned, workers=jobs, scheduler=scheduler, progress=progress):
        if outcome.result:
            pair_folder.add(folder, [outcome.result])
        yield outcome


def problem_of(unstable: Scores, stable: Scores) -> str | None:
    """Return why a pair with these scores would teach the wrong thing, if it would."""
    if stable.frames < FEWEST_FRAMES:
        return f"it has fewer than {FEWEST_FRAMES} frames"
    unmatched = len({*stable.unmatched_frames, *stable.unmatched_reference_frames})
    if unstable.jitter is None or stable.jitter is None or unmatched > MOST_UNMATCHED * stable.frames:
        return "too many of its frames could not be matched"
    if stable.jitter > max(STEADY_PX, MOST_JITTER_LEFT * unstable.jitter):
        return f"the twin still shakes: jitter {stable.jitter:.2f} px, from {unstable.jitter:.2f}"
    for name, least in LEAST.items():
        if (value := getattr(stable, name)) is not None and value < least:
            return f"the twin's {name} is {value:.2f}, under {least}"
    return None


def _plan(raw: Path, folder: Path, overwrite: bool) -> list[Job]:
    """Return a job for each clip. A clip is known by its path and its content, and keeps the name it was given."""
    clips = _clips(raw, folder)
    known = pair_folder.recovered(folder)
    taken = {pair.name.casefold() for pair in known} | {path.name.casefold() for path in folder.glob("*")}
    by_path: dict[str, list[Pair]] = {}
    for pair in known:
        by_path.setdefault(pair.source.get("path", ""), []).append(pair)
    planned = []
    for clip in clips:
        relative = Path(raw.resolve().name) if clip == raw else clip.relative_to(raw)
        source = {"path": relative.as_posix(), "fingerprint": _fingerprint(clip)}
        namesakes = by_path.get(relative.as_posix(), [])
        same = [pair for pair in namesakes if pair.source.get("fingerprint") == source["fingerprint"]]
        earlier = next(iter(same + namesakes if overwrite else same), None)
        stem = "_".join((relative if clip.is_dir() else relative.with_suffix("")).parts).lstrip(".") or "clip"
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        name = earlier.name if earlier else next(n for n in names if n.casefold() not in {*taken, pair_folder.MANIFEST})
        taken.add(name.casefold())
        planned.append(Job(clip.absolute(), name, source, earlier))
    return planned


def _clips(raw: Path, folder: Path) -> list[Path]:
    """Return the videos under `raw` and, unlike `run`, the folders of frames that lie among them too."""
    if not raw.exists():
        raise InputError(f"{raw} does not exist")
    if not raw.is_dir():
        return [raw]
    if raw.resolve() == folder.resolve():
        raise OutputError(f"{raw} holds the clips; give the pairs another folder")
    found = set(find_clips(raw))
    with_videos = {clip.parent for clip in found if not clip.is_dir()}
    for place in (raw, *raw.rglob("*/")):
        hidden = any(part.startswith(".") for part in place.relative_to(raw).parts)
        if not hidden and place not in with_videos and len(images_in(place)) >= FEWEST_FRAMES:
            found.add(place)
    # Earlier pairs are no raw clips, even where the output lies inside the input.
    clips = sorted(
        c for c in found if not (c.name in TWIN_FILES.values() and (c.parent / pair_folder.MANIFEST).exists())
    )
    if not clips:
        raise InputError(f"{raw} holds no videos or folders of images")
    return clips


def _fingerprint(clip: Path) -> str | None:
    """Return a hash of a clip's size and both its ends, which survives copying and costs nothing."""
    digest = hashlib.sha256()
    try:
        files = images_in(clip) if clip.is_dir() else [clip] if clip.is_file() else []
        digest.update(repr([path.stat().st_size for path in files]).encode())
        for path in files[:1] + files[-1:]:
            with path.open("rb") as file:
                digest.update(file.read(FINGERPRINT_BYTES))
                file.seek(max(path.stat().st_size - FINGERPRINT_BYTES, 0))
                digest.update(file.read(FINGERPRINT_BYTES))
    except OSError:
        return None  # Opening the clip will say why.
    return digest.hexdigest()[:32]


@dataclass(frozen=True)
class _Work:
    folder: Path
    options: Options
    settings: dict[str, Any]
    encoding: Encoding
    overwrite: bool

    def keeps(self, job: Job) -> bool:
        """Return whether an earlier run finished the job's pair, and it is to stay."""
        pair = None if self.overwrite else job.earlier
        return pair is not None and all(pair.path(self.folder, role).exists() for role in pair.files)

    def __call__(self, job: Job, progress: Progress) -> Pair | None:
        earlier = job.earlier
        if earlier and self.keeps(job):
            if changed := [name for name, value in self.settings.items() if earlier.settings.get(name) != value]:
                raise OutputError(
                    f"its pair was made with another {' and '.join(changed)}; pass --overwrite, or give another folder"
                )
            return None
        with whole_folder(self.folder / job.name, overwrite=True) as place:
            pair = self._made(job, place, progress)
            pair_folder.write(place, [pair])
        return pair.inside(job.name)

    def _made(self, job: Job, place: Path, progress: Progress) -> Pair:
        source = open_clip(job.input, fps=self.settings["fps"] if job.input.is_dir() else None)
        unstable, stable = (place / TWIN_FILES[role] for role in ("unstable", "stable"))
        kinds: list[Kind] = []
        versions = {
            unstable: counted(source.frames(), progress, "copying", source.frame_count),
            stable: methods.stabilized(
                source, self.options, progress, lambda _, plan, __: kinds.append(plan.motion.kind)
            ),
        }
        for path, frames in versions.items():
            write_video(
                path, source.signal, frames, source=None, encoding=self.encoding, overwrite=False, notify=lambda _: None
            )
        before, after = score(unstable, progress=progress), score(stable, unstable, progress=progress)
        damage = source.loss.describe()
        problem = f"the clip is damaged: {damage}" if damage else problem_of(before, after)
        shown = source.signal.turned().layout
        return Pair(
            name=job.name,
            files=TWIN_FILES,
            frames=after.frames,
            width=shown.width,
            height=shown.height,
            fps=source.fps,
            cuts=[number for number, kind in enumerate(kinds) if number and kind == "first"],
            usable=problem is None,
            problem=problem,
            scores={"input_jitter": before.jitter, "input_stability": before.stability}
            | {name: getattr(after, name) for name in ("jitter", "stability", *LEAST)},
            settings=self.settings,
            source=job.source | ({"damage": damage} if damage else {}),
        )
