"""Generated scenes: photos in layers with parallax and moving cut-outs, filmed by a shaking rolling-shutter camera.

`draw` makes a batch of scenes on the photos' device, and a `Scenes` renders any of their frames on demand, so a
clip of any length takes little memory. Training, `stabilize synth` and the benchmarks all use it.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from stabilize.training.scenes.sensor import Dice, Sensor, draw_sensor

Points = tuple[Tensor, Tensor]  # x and y, in shapes that broadcast

ALL = slice(None)
WANDER_FRAMES = 50  # steady travel turns back over about this time, so that long clips stay in the scene

EDGE_PX = 1.5  # over which a cut-out fades
PROBE_PX = 8  # between the points at which a cut-out is looked for

# A frame's state: the camera's pose (x, y in pixels; roll and zoom as pixels at the picture's rim), its change
# during the readout, the camera's travel (x, y, forward, in pixels of the nearest layer), then each cut-out's pose.
POSE, READOUT, TRAVEL, CUTOUTS = slice(0, 4), slice(4, 8), slice(8, 11), 11


@dataclass(frozen=True, kw_only=True)
class Style:
    """What scenes to draw. Each scene takes its own value from a range, evenly on a log scale."""

    shake_px: tuple[float, float] = (0.05, 8.0)  # RMS distance from the intended path, on each axis
    pan_px: tuple[float, float] = (0.02, 3.0)  # a frame
    travel_px: tuple[float, float] = (0.02, 2.0)  # parallax of the nearest layer, a frame
    subject_px: tuple[float, float] = (0.05, 3.0)  # the cut-outs' own motion, a frame
    cutouts: int = 2
    rolling_shutter: float = 1.0  # the longest readout, in frames
    flaws: float = 1.0  # the chance of each sensor flaw is scaled by this: 0 is a perfect camera


@dataclass(frozen=True)
class Scenes:
    """A batch of n scenes of t frames. Pictures are (n, frames, 3, height, width), RGB in 0..1."""

    size: tuple[int, int]  # width, height
    textures: Tensor  # (layers, n, 3, side, side); the first layer is the background
    looks: Tensor  # (layers, n, 16), uniform in 0..1: each layer's place in its photo, depth and outline
    shaky_states: Tensor  # (n, t, state)
    stable_states: Tensor
    sensor: Sensor

    @property
    def shaky_path(self) -> Tensor:
        """(n, t, 4): where the camera points: x and y in pixels, roll in radians, the log of its field of view."""
        return self._path(self.shaky_states)

    @property
    def stable_path(self) -> Tensor:
        """The path that the camera was meant to take, in the same form."""
        return self._path(self.stable_states)

    def shaky(self, frames: slice = ALL) -> Tensor:
        """Render what the shaking camera recorded, flaws and all."""
        return self.sensor.record(self.clean(frames), frames)

    def clean(self, frames: slice = ALL) -> Tensor:
        """Render the shaky frames with no blur, noise, flicker or compression."""
        return self._render(self.shaky_states[:, frames])

    def stable(self, frames: slice = ALL) -> Tensor:
        """Render the stable twins: the same moments, seen from the intended path."""
        return self._render(self.stable_states[:, frames])

    def true_flow(self, first: int, second: int) -> Tensor:
        """Return where each pixel of one shaky frame lies in another, (n, 2, h, w). For measuring, not for training."""
        pixels = self._pixels()
        flow = self.looks.new_zeros(())
        for layer in range(len(self.textures)):
            goal, (x, y) = self._place(pixels, self.shaky_states[:, first, None], layer), pixels
            for _ in range(8):
                reached = self._place((x, y), self.shaky_states[:, second, None], layer)
                x, y = x + goal[0] - reached[0], y + goal[1] - reached[1]
            moves = torch.cat((x - pixels[0], y - pixels[1]), 1)
            flow = torch.where(self._cover(goal, layer) > 0.5, moves, flow) if layer else moves
        return flow

    @property
    def _rim_px(self) -> float:
        return max(self.size) / 2

    def _path(self, states: Tensor) -> Tensor:
        return torch.cat((states[..., :2], states[..., 2:4] / self._rim_px), -1)

    def _pixels(self, rows: slice = ALL, columns: slice = ALL) -> Points:
        """Return pixel centres from the middle of the picture: x as a row, and y as a column."""
        x, y = (torch.arange(side, device=self.looks.device) - (side - 1) / 2 for side in self.size)
        return x[None, columns], y[rows, None]

    def _look(self, layer: int) -> tuple[Tensor, ...]:
        return self.looks[layer, :, :, None, None, None].unbind(1)

    def _place(self, pixels: Points, states: Tensor, layer: int) -> Points:
        """Return the point of a layer that each pixel sees, (n, frames, h, w). A row of pixels shares one pose."""
        state, look, rim = states[..., None, None], self._look(layer), self._rim_px
        pose = state[:, :, POSE] + state[:, :, READOUT] * (pixels[1] / self.size[1]).unsqueeze(-3)
        pan_x, pan_y, roll, zoom = pose.unbind(2)
        x, y = _turned(pixels, torch.exp(zoom / rim), roll / rim)
        if layer:
            nearness = 0.4 + 0.6 * look[0]
        else:  # a ground that rises to a horizon, at any slant
            slant = torch.addcmul(x * ((look[0] - 0.5) / rim), y, 1.5 * look[1] / rim)
            nearness = 0.5 * F.softplus(slant + (look[2] - 0.5), beta=6)
        across, down, forward = state[:, :, TRAVEL].unbind(2)
        scale = torch.exp(nearness * (-forward / (2 * rim)))
        x, y = (pan_x + nearness * across).addcmul(x, scale), (pan_y + nearness * down).addcmul(y, scale)
        if not layer:
            return x, y
        own_x, own_y, turn, bend = state[:, :, CUTOUTS + 4 * (layer - 1) :][:, :, :4].unbind(2)
        x, y = x - (own_x + (2 * look[1] - 1) * rim), y - (own_y + (look[2] - 0.5) * self.size[1])
        return x.addcmul(bend, torch.sin(y * (4 / rim))), y.addcmul(turn, torch.sin(x * (2 / rim)))

    def _depth_px(self, points: Points, layer: int) -> Tensor:
        """Return about how far points lie inside their cut-out: a lobed blob, repeated so that a pan meets more."""
        look, period = self._look(layer), 4 * self._rim_px
        x, y = (part - period * torch.round(part / period) for part in points)
        x, y = x * (0.6 + 2 * look[3] ** 3), y * (0.6 + look[4])
        angle = torch.atan2(y, x)
        lobes = 0.25 * torch.sin(2 * angle + 7 * look[5]) + 0.2 * look[6] * torch.sin(5 * angle + 70 * look[5])
        radius = self._rim_px * (0.9 * look[7] - 0.2) * (1 + lobes)  # at times below zero: no cut-out
        return radius - torch.hypot(x, y)

    def _cover(self, points: Points, layer: int) -> Tensor:
        """Return a cut-out's opacity at its own points."""
        return (self._depth_px(points, layer) / EDGE_PX + 0.5).clamp(0, 1)

    def _window(self, states: Tensor, layer: int) -> tuple[slice, slice] | None:
        """Return the rows and columns outside which no frame shows a cut-out, or None if none shows it at all."""
        probes = slice(None, None, PROBE_PX)
        depths = self._depth_px(self._place(self._pixels(probes, probes), states, layer), layer)
        most, least = F.max_pool2d(depths, 3, 1, 1), -F.max_pool2d(-depths, 3, 1, 1)
        near = most + (most - least) > -EDGE_PX  # between probes, the depth may stray as far as it does among them
        found = near.flatten(0, 1).any(0).nonzero() * PROBE_PX
        if not len(found):
            return None
        (top, left), (bottom, right) = found.amin(0).tolist(), found.amax(0).tolist()
        return slice(max(top - PROBE_PX, 0), bottom + PROBE_PX), slice(max(left - PROBE_PX, 0), right + PROBE_PX)

    def _colour(self, points: Points, layer: int) -> Tensor:
        """Return a layer's photo at its own points, (n, frames, 3, h, w)."""
        look, side = self._look(layer), self.textures.shape[-1]
        texels_per_px = (0.9 + 1.1 * look[8]) * min(1.0, side / max(self.size))
        upright = look[9] < 0.7
        x, y = _turned(points, texels_per_px * 2 / side, torch.where(upright, 0.2 * look[10] - 0.1, 7 * look[10]))
        grid = torch.view_as_real(torch.complex(x + 0.8 * (look[11] - 0.5), y + 0.8 * (look[12] - 0.5)))
        colour = F.grid_sample(self.textures[layer], grid.flatten(1, 2), padding_mode="reflection", align_corners=False)
        return colour.unflatten(2, x.shape[1:3]).transpose(1, 2)

    def _render(self, states: Tensor) -> Tensor:
        picture = self._colour(self._place(self._pixels(), states, 0), 0)
        for layer in range(1, len(self.textures)):
            if window := self._window(states, layer):
                points = self._place(self._pixels(*window), states, layer)
                picture[..., *window].lerp_(self._colour(points, layer), self._cover(points, layer)[:, :, None])
        return self.sensor.light(picture)


def _turned(points: Points, scale: Tensor, angle: Tensor) -> Points:
    (x, y), cosine, sine = points, scale * torch.cos(angle), scale * torch.sin(angle)
    return (y * -sine).addcmul(x, cosine), (y * cosine).addcmul(x, sine)


def draw(
    photos: Tensor, *, count: int, frames: int, size: tuple[int, int], seed: int, style: Style | None = None
) -> Scenes:
    """Draw `count` scenes of `frames` frames and `size` (width, height) from `photos.load_photos` tiles."""
    style = style or Style()
    dice = Dice(seed, photos.device)
    time = torch.arange(frames, device=photos.device)[:, None] - (frames - 1) / 2
    wander = WANDER_FRAMES * torch.sin(time / WANDER_FRAMES)

    def heading(limits: tuple[float, float], *shares: float) -> Tensor:
        return dice.log_uniform(limits, count, 1, 1) * dice.normal(count, 1, len(shares)) * photos.new_tensor(shares)

    pan = heading(style.pan_px, 1, 0.3) * time
    stable = [pan, heading(style.pan_px, 0.05, 0.1) * wander, photos.new_zeros(count, frames, 4)]
    stable.append(heading(style.travel_px, 1, 0.3, 1) * wander)
    stable += [heading(style.subject_px, 1, 0.6, 0.3, 0.3) * wander for _ in range(style.cutouts)]
    stable_states = torch.cat(stable, -1)

    # Two samples a frame: those between frames give the motion during each readout.
    amount = dice.log_uniform(style.shake_px, count, 1, 1) * photos.new_tensor((1, 1, 0.4, 0.1, 0.15, 0.15, 0.05))
    tremor = amount * _tremor(dice, count, 2 * frames + 1, 7)
    speed = tremor[:, 2::2, :4] - tremor[:, :-2:2, :4]
    readout = style.rolling_shutter * (1.3 * dice.uniform(count, 1, 1) - 0.3).clamp(min=0)
    shake = torch.cat((tremor[:, 1::2, :4], readout * speed, tremor[:, 1::2, 4:]), -1)
    shaky_states = stable_states + F.pad(shake, (0, 4 * style.cutouts))

    layers = 1 + style.cutouts
    textures = photos[(dice.uniform(layers, count) * len(photos)).long().clamp(max=len(photos) - 1)]
    faint = dice.uniform(layers, count, 1, 1, 1) < 0.15 * style.flaws
    contrast = torch.where(faint, dice.log_uniform((0.02, 0.5), layers, count, 1, 1, 1), 1.0)
    textures = torch.lerp(textures.mean((3, 4), keepdim=True), textures, contrast)
    sensor = draw_sensor(dice, speed[..., :2], style.flaws)
    return Scenes(size, textures, dice.uniform(layers, count, 16), shaky_states, stable_states, sensor)


def _tremor(dice: Dice, count: int, samples: int, axes: int) -> Tensor:
    """Return noise (count, samples, axes) of unit RMS, from a fine buzz to a slow sway."""
    reach = 12
    offsets = torch.arange(-reach, reach + 1, device=dice.device)
    kernel = torch.exp(-0.5 * (offsets / dice.log_uniform((0.7, 5.0), count, 1, 1, 1)) ** 2)
    kernel = kernel + 0.15 * torch.exp(-0.5 * (offsets / math.sqrt(2)) ** 2)
    windows = dice.normal(count, samples + 2 * reach, axes).unfold(1, 2 * reach + 1, 1)
    return (windows * F.normalize(kernel, dim=-1)).sum(-1)
