"""The pictures that `stabilize align --plot` draws."""

import numpy as np
from matplotlib.figure import Figure

from stabilize.alignment.images import pulled_back
from stabilize.alignment.result import Alignment
from stabilize.alignment.rgbd.sequence import SequenceResult
from stabilize.alignment.rgbd.surface import MAX_POINTS, Surface, SurfaceLevel, look
from stabilize.alignment.settings import Settings
from stabilize.alignment.verdict import CONVERGED
from stabilize.alignment.views import Image, RgbdFrame, working_shape
from stabilize.core.contrast import normalised
from stabilize.motion.planar_sums import OUTLIER_SCALE

UNSEEN = "#1f3a5f"  # the colour of pixels that take no part


def rgbd_figure(first: RgbdFrame, second: RgbdFrame, result: Alignment, settings: Settings) -> Figure:
    """Draw an RGB-D pair."""
    side = int(np.sqrt(MAX_POINTS * max(first.grey.shape) / min(first.grey.shape))) - 2
    ours, theirs = (
        Surface(view.resized(*working_shape(view.grey.shape, side)), MAX_POINTS) for view in (first, second)
    )
    level, sight = SurfaceLevel(ours, theirs, settings), look(ours, theirs, result.transform)
    residuals, counted = level.residuals(sight)

    def spread(values: Image) -> Image:
        image = np.full(ours.grey.shape, np.nan, np.float32)
        image.put(ours.pixels, np.where(counted[0], values, np.nan))
        return image

    weights = spread(level.weighed(residuals, counted)[0][0])
    if result.weights is not None:
        weights = np.where(result.weights > 0, result.weights / max(result.weights.max(), 1e-6), np.nan)
    return _panels(ours.grey, theirs.grey, spread(sight.brightness), spread(residuals[0]), weights, result)


def image_figure(first: Image, second: Image, result: Alignment, settings: Settings) -> Figure:
    """Draw two plain pictures."""
    after = pulled_back(second, result.transform)
    loss = np.square(pulled_back(normalised(second), result.transform) - normalised(first))
    scale = OUTLIER_SCALE**2 * np.median(np.append(loss[np.isfinite(loss)], 0)) + 1e-4
    weights = np.square(scale / (scale + loss * settings.robust))
    return _panels(first, second, after, after - first, weights, result)


def sequence_figure(result: SequenceResult) -> Figure:
    """Draw the trajectory from above, and each pair's confidence and error."""
    figure = Figure(figsize=(11, 5), layout="constrained")
    measured = [(pair.first, pair.errors.translation_cm) for pair in result.pairs if pair.errors]
    charts = figure.subplot_mosaic("ab;ac" if measured else "ab")
    x, _, z = np.array([pose[:3, 3] for _, pose in result.trajectory]).T
    charts["a"].plot(x, z, marker=".")
    charts["a"].set(title="trajectory from above", xlabel="right (m)", ylabel="forward (m)")
    charts["a"].axis("equal")
    charts["b"].plot([pair.alignment.confidence for pair in result.pairs], marker=".")
    charts["b"].axhline(CONVERGED, color="grey", linestyle=":")
    charts["b"].set(ylabel="confidence", xlabel="first frame", ylim=(0, 1.05))
    if measured:
        charts["c"].semilogy(*np.array(measured).T, ".")
        charts["c"].set(ylabel="translation error (cm)", xlabel="first frame")
        charts["c"].sharex(charts["b"])
    return figure


def _panels(first: Image, second: Image, after: Image, residual: Image, weights: Image, result: Alignment) -> Figure:
    figure = Figure(figsize=(10, 1 + min(9 * first.shape[0] / first.shape[1], 12)), layout="constrained")
    charts = figure.subplots(2, 2).ravel()
    verdict = "converged" if result.converged else f"not converged: {result.doubt}"
    figure.suptitle(f"{verdict} (confidence {result.confidence:.2f})")
    for chart, other in zip(charts, (second, after), strict=False):
        layers = [first, np.nan_to_num(other), first, np.isfinite(other)]
        chart.imshow(np.dstack(layers).clip(0, 1))
    figure.colorbar(charts[2].imshow(residual, cmap="RdBu_r", vmin=-0.2, vmax=0.2), shrink=0.8)
    figure.colorbar(charts[3].imshow(weights, cmap="gray", vmin=0, vmax=1), shrink=0.8)
    titles = ("before: first in magenta, second in green", "after: grey where they agree", "residual", "weights")
    for chart, title in zip(charts, titles, strict=True):
        chart.set(title=title, xticks=[], yticks=[], facecolor=UNSEEN)
    return figure
