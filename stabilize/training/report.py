"""What a person reads in a run folder: the loss curves, sample frames and the model card."""

import json
import math
from pathlib import Path
from typing import Any

import cv2
from matplotlib.figure import Figure
from torch import Tensor

from stabilize.core.files import whole_file
from stabilize.metrics.plot import save_chart
from stabilize.networks.store import Header

PANEL_INCHES = (3.4, 2.4)
PANELS_A_ROW = 3


def draw_curves(path: Path, history: list[dict[str, Any]]) -> None:
    """Write a chart with a panel for each loss and each held-out score."""
    series: dict[str, list[tuple[int, float]]] = {}
    for part, label in (("losses", "loss"), ("validation", "held out")):
        for entry in history:
            for name, value in entry[part].items():
                series.setdefault(f"{label}: {name}", []).append((entry["step"], value))
    rows = math.ceil(len(series) / PANELS_A_ROW)
    figure = Figure(figsize=(PANELS_A_ROW * PANEL_INCHES[0], rows * PANEL_INCHES[1]), layout="constrained")
    for place, (title, points) in enumerate(series.items(), 1):
        chart = figure.add_subplot(rows, PANELS_A_ROW, place, title=title, xlabel="step")
        chart.plot(*zip(*points, strict=True), marker=".", gid=title)
        chart.grid(alpha=0.25)
    save_chart(figure, path, overwrite=True)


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
