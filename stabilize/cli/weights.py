"""`stabilize weights`: show and fetch weights."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from stabilize.cli.console import printable, say
from stabilize.errors import WeightsError

command = Typer(help="Show weights, and fetch them from the Hub.", no_args_is_help=True)

RUNS = Path("runs")
COLUMNS = ("source", "model", "architecture", "parameters", "training")


@command.command("list")
def list_weights(
    references: Annotated[
        list[str] | None, Argument(help="Folders, files or hf://OWNER/REPO[@REVISION].", metavar="[REF]...")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print a list with each file's whole header.")] = False,
) -> None:
    """Check and describe weights. Default: the shipped ones, those in runs/, and those pulled from the Hub."""
    from stabilize.cli.table import print_table

    rows, failed = [], False
    for source, path in [pair for name in references for pair in _files(name)] if references else _known():
        try:
            rows.append(_describe(source, path))
        except WeightsError as error:
            say(f"error: {error}")
            failed = True
    if as_json:
        print(json.dumps(rows))
    elif rows:
        print_table([COLUMNS], [[str(row[column]) for column in COLUMNS] for row in rows])
    if failed:
        raise Exit(1)


@command.command()
def pull(reference: Annotated[str, Argument(help="hf://OWNER/REPO[@REVISION]", metavar="REF")]) -> None:
    """Download and check a repository's weights, so that they work offline, and print their folder."""
    for path in _fetched(reference):
        row = _describe(reference, path)
        say(f"{row['model']} ({row['architecture']}): {row['parameters']} parameters, {row['training']}")
    print(printable(path.parent))


def _fetched(reference: str) -> list[Path]:
    from stabilize.networks import hub, store

    paths = [path for model in store.MODELS if (path := hub.fetch_model(reference, model))]
    if not paths:
        raise WeightsError(f"{reference} holds no weights of this program, such as stabilizer.safetensors")
    return paths


def _files(reference: str) -> list[tuple[str, Path]]:
    from stabilize.networks import hub, store

    if hub.is_reference(reference):
        return [(reference, path) for path in _fetched(reference)]
    return list(_under(Path(reference))) or [(reference, store.locate(reference, "stabilizer"))]


def _under(root: Path) -> Iterator[tuple[str, Path]]:
    from stabilize.networks import store

    for folder in [root, *sorted(root.glob("*/"))]:
        yield from ((str(folder), path) for model in store.MODELS if (path := store.path_in(folder, model)).is_file())


def _known() -> list[tuple[str, Path]]:
    from stabilize.networks import hub, store

    pulled = sorted(pair for model in store.MODELS for pair in hub.cached(f"{model}.safetensors").items())
    return [*(("shipped", path) for _, path in _under(store.SHIPPED)), *_under(RUNS), *pulled]


def _describe(source: str, path: Path) -> dict[str, Any]:
    from stabilize.networks import store

    header, arrays = store.read(path)
    known = {name: header.provenance[name] for name in ("stage", "steps", "data") if name in header.provenance}
    facts = [f"{name} {' and '.join(value) if isinstance(value, list) else value}" for name, value in known.items()]
    parameters = sum(array.size for array in arrays.values())
    return {
        "source": source,
        "path": str(path),
        **asdict(header),
        "parameters": parameters,
        "training": ", ".join(facts),
    }
