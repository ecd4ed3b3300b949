"""Putting a page together as one HTML file, which loads nothing from a network."""

import json
from base64 import b64encode
from importlib.resources import files
from pathlib import Path
from typing import Any

CHUNK_BYTES = 3 << 20  # a multiple of 3, so that each chunk decodes alone; one long string would fail in a browser
POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; media-src 'self' blob: file:"
SCRIPTS = {"compare": ("player.js", "plots.js", "compare.js"), "study": ("player.js", "sittings.js", "study.js")}


def write_page(path: Path, name: str, data: dict[str, Any], *, video: Path | None = None) -> None:
    """Write the page `name` of `assets`, holding `video` if given.

    Users' text goes in only as JSON, and the scripts show it only as text.
    """
    with path.open("w", encoding="utf-8") as page:
        page.write(
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">\n'
            f"<style>\n{_asset('page.css')}</style>\n{_asset(f'{name}.html')}"
        )
        text = json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
        page.write(f'<script id="data" type="application/json">{text}</script>\n')
        if video:
            with video.open("rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    page.write(f'<script class="video" type="text/plain">{b64encode(chunk).decode()}</script>\n')
        page.write("\n".join(["<script>", *map(_asset, SCRIPTS[name]), "</script>", "</html>", ""]))


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")
