"""`stabilize dgp`: training pairs from ordinary shaky clips."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from stabilize.cli.console import print_json, printable, progress_bars, say
from stabilize.cli.run import DAMAGED, FAILED
from stabilize.options import Device, Options


def command(
    raw: Annotated[Path, Argument(metavar="RAW_DIR", help="Videos, or folders of frames.")],
    output: Annotated[Path, Option("--output", "-o", help="Gets the twins and manifest.json.")] = Path("pairs"),
    k: Annotated[int, Option("--k", help="Interpolation passes between refinements.")] = Options.k,
    m: Annotated[int, Option("--m", help="Cycles of k passes and one refinement.")] = Options.m,
    weights: Annotated[str | None, Option(metavar="REF", help="Another pair network, refiner, or both.")] = None,
    device: Annotated[Device, Option(help="Where the networks run.")] = Options.device,
    fps: Annotated[float | None, Option(metavar="RATE", help="Of folders of frames.", show_default="30")] = None,
    crf: Annotated[
        float | None, Option(metavar="N", help="Write H.264, to save space.", show_default="lossless")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Make finished pairs again.")] = False,
    jobs: Annotated[int, Option(metavar="N", help="Clips to work on at once.")] = 1,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Give each shaky clip a stable twin, to train on. The same command again resumes."""
    from stabilize.api.pairs import make_pairs

    rows: list[dict[str, Any]] = []
    with progress_bars() as progress:
        for outcome in make_pairs(
            raw,
            output,
            k=k,
            m=m,
            weights=weights,
            device=device,
            fps=fps,
            crf=crf,
            overwrite=overwrite,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        ):
            name, pair = outcome.job.source["path"], outcome.result
            if pair:
                rows.append({"input": name, "status": "made" if pair.usable else "marked bad", "pair": asdict(pair)})
                jitters = (pair.scores[score] or 0 for score in ("input_jitter", "jitter"))
                verdict = (
                    "jitter {:.2f} px, now {:.2f}".format(*jitters) if pair.usable else f"marked bad: {pair.problem}"
                )
                if not as_json:
                    print(printable(f"{output / pair.name}: {pair.frames} frames, {verdict}"), flush=True)
            elif outcome.error:
                rows.append({"input": name, "status": "failed", "error": outcome.error})
                say(f"failed: {outcome.error}" if name in outcome.error else f"failed: {name}: {outcome.error}")
            else:
                rows.append({"input": name, "status": "skipped"})
    if as_json:
        print_json(sorted(rows, key=lambda row: row["input"]))
    statuses = [row["status"] for row in rows]
    say(", ".join(f"{statuses.count(status)} {status}" for status in ("made", "marked bad", "skipped", "failed")))
    damaged = any("damage" in row["pair"]["source"] for row in rows if "pair" in row)
    raise typer.Exit(FAILED if "failed" in statuses else DAMAGED if damaged else 0)
