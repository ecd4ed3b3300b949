import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.clips import make_clip
from tests.metrics.known import shake, shot

BENCH = Path(__file__).parents[2] / "benchmarks" / "speed.py"


def test_the_benchmark_scores_each_tool_on_the_seconds_asked_for(tmp_path):
    path = np.concatenate([shake(30, amplitude=1.5), shake(30, amplitude=6)])
    clip = make_clip(tmp_path / "clips" / "a.mp4", [np.dstack([shot(*point)] * 3) for point in path])
    command = [sys.executable, BENCH, clip.parent, "--seconds", "1.2", "--json"]
    *tables, last = subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout.splitlines()
    plain, peer, _, ours = json.loads(last)["quality"][str(clip)].values()
    jitter = 2 * np.linalg.norm(np.diff(path[:30], 2, axis=0), axis=1).mean()
    assert (plain["jitter_px"], plain["view"]) == pytest.approx((jitter, 1), rel=0.02)
    assert max(peer["worst_second_px"], ours["worst_second_px"]) < plain["worst_second_px"] / 2
    assert peer["view"] < 0.98
    (row,) = (line for line in tables if line.startswith("| jitter left"))
    assert row.startswith(f"| jitter left | {plain['jitter_px']:.2f} px | {peer['jitter_px']:.2f} px |")
