"""What a person reads in a run folder: the loss curves, sample frames and the model card."""

import json
from html import escape
from pathlib import Path
from typing import Any

import cv2
from torch import Tensor

from stabilize.core.files import whole_file
from stabilize.networks.store import Header

PANEL_WIDTH_PX, PANEL_HEIGHT_PX, MARGIN_PX = 300, 190, 30
PANELS_A_ROW = 3


def curves(history: list[dict[str, Any]]) -> str:
    """Return an SVG with a panel for each loss and each held-out score. It is redrawn at every checkpoint."""
    series: dict[str, list[tuple[int, float]]] = {}
    for part, label in (("losses", "loss"), ("validation", "held out")):
        for entry in history:
            for name, value in entry[part].items():
                series.setdefault(f"{label}: {name}", []).append((entry["step"], value))
    panels = "".join(_panel(index, title, points) for index, (title, points) in enumerate(series.items()))
    width, height = PANELS_A_ROW * PANEL_WIDTH_PX, -(-len(series) // PANELS_A_ROW) * PANEL_HEIGHT_PX
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" '
        f'font-size="11"><rect width="100%" height="100%" fill="white"/>{panels}</svg>\n'
    )


def _panel(index: int, title: str, points: list[tuple[int, float]]) -> str:
    row, column = divmod(index, PANELS_A_ROW)
    width, height = PANEL_WIDTH_PX - 3 * MARGIN_PX, PANEL_HEIGHT_PX - 2 * MARGIN_PX
    low, high, last = min(value for _, value in points), max(value for _, value in points), points[-1][0]
    line = " ".join(
        f"{width * step / last:.1f},{height * (high - value) / (high - low or 1):.1f}" for step, value in points
    )
    return (
        f'<g transform="translate({column * PANEL_WIDTH_PX + 2 * MARGIN_PX} {row * PANEL_HEIGHT_PX + MARGIN_PX})">'
        f'<text y="-8" font-weight="bold">{escape(title)}</text>'
        f'<rect width="{width}" height="{height}" fill="none" stroke="#bbb"/>'
        f'<polyline points="{line}" fill="none" stroke="#1565c0" stroke-width="2"/>'
        f'<g text-anchor="end"><text x="-4" y="8">{high:.4g}</text><text x="-4" y="{height}">{low:.4g}</text>'
        f'<text x="{width}" y="{height + 14}">step {last}</text></g></g>'
    )


def draw_samples(path: Path, samples: Tensor) -> None:
    """Write pictures of shape (rows, columns, 1 or 3, height, width), in 0..1, as one PNG."""
    rows, columns, _, height, width = samples.shape
    grid = samples.float().expand(-1, -1, 3, -1, -1).permute(0, 3, 1, 4, 2).reshape(rows * height, columns * width, 3)
    pixels = (grid.flip(-1).clamp(0, 1) * 255).round().byte().cpu().numpy()
    with whole_file(path, overwrite=True) as temporary:
        temporary.write_bytes(cv2.imencode(".png", pixels)[1].tobytes())


def model_card(header: Header) -> str:
    """Return the README that the Hub shows for a run folder."""
    return f"""---
library_name: stabilize
tags: [video-stabilization]
---
# {header.model} ({header.architecture})

Weights for the `stabilize` program, written by `stabilize train`. Once uploaded, they are `hf://OWNER/REPO`.

```json
{json.dumps(header.provenance, indent=2)}
```

![Losses and held-out scores](curves.svg)
"""
