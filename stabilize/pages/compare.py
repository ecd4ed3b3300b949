"""`compare`: videos side by side, as one labelled video or as a page."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import numpy as np

from stabilize.core.files import StrPath, check_output, whole_file
from stabilize.core.progress import Progress, silent
from stabilize.errors import InputError, OptionError, OutputError
from stabilize.metrics import Scores, score_clip
from stabilize.metrics.dataset import clips_in, files_of
from stabilize.metrics.figures import Section, formatted, sections
from stabilize.metrics.motion import MOMENT_S
from stabilize.metrics.scores import PATH_AXES
from stabilize.pages.document import write_page
from stabilize.pages.grid import MAX_VIDEOS
from stabilize.pages.mosaic import Mosaic
from stabilize.pages.names import names_for
from stabilize.video import Source, open_clip
from stabilize.video.containers import CONTAINERS
from stabilize.video.writer import Notify

PAGE_SUFFIXES = (".html", ".htm")
MAX_EMBEDDED_BYTES = 128 << 20  # a larger page takes many seconds to open


def compare(
    videos: Sequence[StrPath],
    output: StrPath,
    *,
    labels: Sequence[str] = (),
    start: float | None = None,
    end: float | None = None,
    size: int | None = None,
    columns: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    notify: Notify = lambda _: None,
) -> None:
    """Write the videos side by side: as a page if `output` ends in .html, and otherwise as a video.

    The first is taken for the original. `size` limits the long side of each, in pixels.
    """
    paths, path = [Path(video) for video in videos], Path(output)
    if not 2 <= len(paths) <= MAX_VIDEOS:
        raise OptionError(f"compare takes from 2 to {MAX_VIDEOS} videos, not {len(paths)}")
    if path.suffix.lower() not in (*PAGE_SUFFIXES, *CONTAINERS):
        raise OutputError(f"cannot write {path}: its name must end in .html for a page, or like .mp4 for a video")
    names = names_for(paths, labels)
    for one in paths:
        if one.is_dir() and clips_in(one) != [one]:
            raise InputError(f"{one} is a folder of clips; name one of them")
    inputs = files_of(paths)
    check_output(path, overwrite=overwrite, inputs=inputs)
    sources = [open_clip(one, start_s=start, end_s=end) for one in paths]
    if path.suffix.lower() in PAGE_SUFFIXES:
        mosaic = Mosaic(sources, columns=columns, size=size, for_browser=True)
        beside = path.with_name(f"{path.name}.mp4")
        check_output(beside, overwrite=overwrite, inputs=inputs)
        with whole_file(path, overwrite=overwrite) as page, TemporaryDirectory(dir=page.parent, prefix=".") as folder:
            video = Path(folder, "video.mp4")
            data = mosaic.write(video, progress) | _scores(sources, names, progress)
            if video.stat().st_size <= MAX_EMBEDDED_BYTES:
                write_page(page, "compare", data, video=video)
            else:
                write_page(page, "compare", data | {"source": quote(bytes(Path(beside.name)))})
                with whole_file(beside, overwrite=overwrite) as temporary:
                    video.replace(temporary)
                notify(f"the video is too large to go inside the page: keep {beside} beside it")
    else:
        mosaic = Mosaic(sources, labels=names, columns=columns, size=size, notify=notify)
        mosaic.write(path, progress, overwrite=overwrite)
    for source in sources:
        if loss := source.loss.describe():
            notify(f"{source.path} is damaged: {loss}")


def _scores(sources: Sequence[Source], names: Sequence[str], progress: Progress) -> dict[str, Any]:
    """Return the page's verdicts, tables and plots. Every video but the first is also scored against the first."""
    scored = [score_clip(one, sources[0] if index else None, progress=progress) for index, one in enumerate(sources)]
    return {
        "tables": [_table(section, scored) for section in sections(with_reference=True)],
        "momentSeconds": MOMENT_S,
        "axes": PATH_AXES,
        "videos": [_entry(name, scores) for name, scores in zip(names, scored, strict=True)],
    }


def _table(section: Section, scored: Sequence[Scores]) -> dict[str, Any]:
    # The reference's jitter is the first row already.
    headings = {name: one for name, one in section.headings.items() if name != "reference_jitter"}
    return {
        "title": section.title,
        "explanation": section.explanation,
        "headings": [{"label": one.label, "better": one.better} for one in headings.values()],
        "rows": [[formatted(getattr(scores, name)) for name in headings] for scores in scored],
    }


def _entry(name: str, scores: Scores) -> dict[str, Any]:
    return {
        "name": name,
        "verdict": scores.verdict,
        "worstFrame": scores.worst_second_frame,
        "notes": scores.notes,
        "path": np.where(np.isnan(scores.path), np.array(None), scores.path.round(3)).tolist(),
    }
