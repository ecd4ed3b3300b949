"""The stabilization network: one small block that aligns a pair of frames, shared over a pyramid and every neighbour.

It departs from the paper's ResNet, which paints pixels, by moving the frame's own pixels instead: that keeps
them sharp and costs a thousandth of the arithmetic. `networks.frozen` runs it for the methods; training runs it here.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stabilize.core.pyramid import CELL_PX, CONTRAST_FLOOR, SURROUND_PX, WIDE_CELL_PX, level_order

WINDOW = (1 / 9, 2 / 9, 3 / 9, 2 / 9, 1 / 9)  # each frame's share in the position of the stable one
LUMA = (0.299, 0.587, 0.114)
SUPPORTS = (1, 2, 4)  # dilations, in cells, of the successive blurs that pool a cell's evidence with its neighbours'
FEATURES = 16


def luma(rgb: Tensor) -> Tensor:
    """Return the brightness (..., 1, h, w) of pictures (..., 3, h, w)."""
    red, green, blue = rgb.split(1, -3)
    return LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue


def warp(pictures: Tensor, flow: Tensor, *, mode: str = "bilinear", padding: str = "border") -> Tensor:
    """Sample pictures (n, c, h, w) at each pixel plus `flow`: (n, 2, rows, columns) of any size, (x, y) in pixels."""
    height, width = pictures.shape[-2:]
    dx, dy = F.interpolate(flow, (height, width), mode="bilinear").unbind(1)
    x = torch.arange(width, device=flow.device) + 0.5
    y = torch.arange(height, device=flow.device)[:, None] + 0.5
    grid = torch.stack(((x + dx) * (2 / width) - 1, (y + dy) * (2 / height) - 1), -1)
    return F.grid_sample(pictures, grid, mode=mode, padding_mode=padding, align_corners=False)


def blur(maps: Tensor, dilation: int = 1, *, padding: int | None = None) -> Tensor:
    """Blur each channel by the 3x3 binomial kernel, with zeros beyond the edge."""
    taps = 2 - torch.arange(-1, 2, device=maps.device, dtype=maps.dtype).abs()
    channels = int(maps.shape[1])
    kernel = (taps[:, None] * taps / 16).expand(channels, 1, 3, 3)
    return F.conv2d(maps, kernel, None, 1, dilation if padding is None else padding, dilation, channels)


def pyramid(pictures: Tensor, levels: int, cell_px: int = CELL_PX) -> list[Tensor]:
    """Return luma (n, 1, h, w) band-passed and at unit local contrast, finest level first, as `pyramid.build` does."""

    def surround(maps: Tensor) -> Tensor:
        return F.avg_pool2d(F.pad(maps, (SURROUND_PX // 2,) * 4, mode="replicate"), SURROUND_PX, 1)

    found = []
    maps = pictures.transpose(0, 1)  # as channels, a GPU blurs them in full precision
    for _ in range(levels):
        right, bottom = -maps.shape[3] % cell_px, -maps.shape[2] % cell_px
        maps = blur(F.pad(maps, (1, 1 + right, 1, 1 + bottom), mode="replicate"), padding=0)
        detail = maps - surround(maps)
        found.append((detail * torch.rsqrt(surround(detail * detail) + CONTRAST_FLOOR**2)).transpose(0, 1))
        maps = F.avg_pool2d(maps, 2)
    return found


def evidence(first: Tensor, second: Tensor, cell_px: int) -> Tensor:
    """Return what each cell of two nearly aligned levels (n, 1, h, w) says of its motion: `pyramid.evidence`."""
    both, change = F.pad(first + second, (1, 1, 1, 1), mode="replicate") / 4, first - second
    dx, dy = both[:, :, 1:-1, 2:] - both[:, :, 1:-1, :-2], both[:, :, 2:, 1:-1] - both[:, :, :-2, 1:-1]
    products = (dx * dx, dy * dy, dx * dy, dx * change, dy * change, change * change, first * second)
    return F.pad(F.avg_pool2d(torch.cat(products, 1), cell_px), (0, 0, 0, 0, 0, 1), value=cell_px == WIDE_CELL_PX)


def _solve(system: Tensor, damping: Tensor | float) -> Tensor:
    """Solve each cell's damped 2x2 equations, stacked as channels: xx, yy, xy, and the right side's x, y."""
    xx, yy, xy, x, y = system.split(1, 1)
    xx, yy = xx + damping, yy + damping
    return torch.cat((yy * x - xy * y, xx * y - xy * x), 1) / (xx * yy - xy * xy)


def _times(matrix: Tensor, flow: Tensor) -> Tensor:
    return matrix[:, :2] * flow + matrix[:, 2:] * torch.cat((flow[:, 1:], flow[:, :1]), 1)


class PairBlock(nn.Module):
    """Improves the flow between two nearly aligned pictures.

    Each cell's pixels give a linear equation for its motion. Convolutions decide how far to trust each cell and
    how widely to pool, and the pooled equations are solved exactly. So the answer is linear in a small shift and
    is zero for identical pictures, which a network that outputs the flow directly only approximates.
    """

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(FEATURES, width, 1)
        self.trunk = nn.ModuleList(nn.Conv2d(width, width, 3, padding=2**i, dilation=2**i) for i in range(depth))
        self.head = nn.Conv2d(width, 4 + len(SUPPORTS), 1)
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.get_parameter("bias").zero_()

    def forward(self, cells: Tensor, flow: Tensor) -> Tensor:
        """Take the `evidence` (n, 8, rows, columns) that is left under `flow` (n, 2, rows, columns)."""
        matrix, pull, error, match, wide = cells.split([3, 2, 1, 1, 1], 1)
        near = blur(torch.cat((matrix, pull, flow, torch.ones_like(error)), 1))
        step = _solve(near[:, :5], 1e-3)
        relief = flow - near[:, 5:7] / near[:, 7:]
        unexplained = error + ((_times(matrix, step) - 2 * pull) * step).sum(1, keepdim=True)
        sizes = (matrix[:, :2], error, unexplained.abs(), *((v * v).sum(1, keepdim=True) for v in (step, relief, flow)))
        logs = torch.log(torch.cat(sizes, 1) + 1e-4) / 3 + 1
        signed = torch.tanh(torch.cat((4 * matrix[:, 2:], 4 * pull, step, relief, match), 1))

        hidden = F.leaky_relu(self.stem(torch.cat((logs, signed, wide), 1)), 0.1)
        for layer in self.trunk:
            hidden = hidden + F.leaky_relu(layer(hidden), 0.1)
        trust, gain, damping, *shares = torch.sigmoid(self.head(hidden)).split(1, 1)

        # A little isotropic weight lets a flat cell pass on the flow that it was given, and keeps the solve stable.
        slack = 1e-3 * (matrix[:, :1] + matrix[:, 1:2]) + 1e-4
        right = _times(matrix, flow) + slack * flow + 2 * gain * pull
        system = torch.cat((matrix[:, :2] + slack, matrix[:, 2:], right), 1) * (trust * trust + 1e-4)
        pooled = system * shares[0]
        for dilation, share in zip(SUPPORTS, shares[1:], strict=True):
            system = blur(system, dilation)
            pooled = pooled + system * share
        # The squared odds span the many decades between sharp texture and bare noise.
        inertia = 1e-3 * (damping / (1.01 - damping)) ** 2 + 1e-7
        residual = torch.cat((pooled[:, :3], pooled[:, 3:] - _times(pooled[:, :3], flow)), 1)
        return flow + _solve(residual, inertia)


class Stabilizer(nn.Module):
    """Five shaky frames in, the middle one out at their average position; or two in, and the flow between them."""

    def __init__(self, width: int = 16, depth: int = 3) -> None:
        super().__init__()
        self.config = {"width": width, "depth": depth}
        self.block = PairBlock(width, depth)

    def flows(self, first: list[Tensor], second: list[Tensor], cell_px: int = CELL_PX) -> list[tuple[int, Tensor]]:
        """Run over two pyramids. Return each pass's level and flow, in that level's pixels, the finest last."""
        found = []
        at = len(first) - 1
        flow = torch.zeros_like(first[at][:, :, ::cell_px, ::cell_px]).repeat(1, 2, 1, 1)
        # Half precision cannot hold a hundredth of a pixel, and this network is too small to gain from it.
        with torch.autocast(flow.device.type, enabled=False):
            for level in level_order(len(first)):
                if level != at:
                    rows, columns = (side // cell_px for side in first[level].shape[2:])
                    flow = 2 * F.interpolate(flow, scale_factor=2, mode="bilinear")[:, :, :rows, :columns]
                at, flow = level, flow.detach()
                flow = self.block(evidence(first[level], warp(second[level], flow, padding="zeros"), cell_px), flow)
                found.append((level, flow))
        return found

    def flow(self, first: Tensor, second: Tensor, levels: int = 4, cell_px: int = CELL_PX) -> Tensor:
        """Return where each cell of luma `first` (n, 1, h, w) lies in `second`: (n, 2, rows, columns), in pixels."""
        with torch.autocast(first.device.type, enabled=False):
            firsts, seconds = (pyramid(pictures.float(), levels, cell_px) for pictures in (first, second))
            return self.flows(firsts, seconds, cell_px)[-1][1]

    def forward(self, frames: Tensor, levels: int = 4) -> Tensor:
        """Return the stable middle frame (n, 3, h, w) of RGB windows (n, 5, 3, h, w) in 0..1."""
        first, second = neighbour_pairs(luma(frames))
        return steadied(frames, self.flow(first, second, levels))


def neighbour_pairs(frames: Tensor) -> tuple[Tensor, Tensor]:
    """Split windows (n, t, c, h, w) into n * (t - 1) pairs of the middle frame and another."""
    middle = frames.shape[1] // 2
    others = torch.cat((frames[:, :middle], frames[:, middle + 1 :]), 1)
    return frames[:, middle, None].expand_as(others).flatten(0, 1), others.flatten(0, 1)


def steadied(frames: Tensor, flow: Tensor) -> Tensor:
    """Move the middle frame of each window to the window's average position, given the flow of `neighbour_pairs`."""
    middle = len(WINDOW) // 2
    flows = flow.unflatten(0, (len(frames), len(WINDOW) - 1)).unbind(1)
    shares = WINDOW[:middle] + WINDOW[middle + 1 :]
    mean = torch.stack([share * one for share, one in zip(shares, flows, strict=True)]).sum(0)
    # The mean says where each pixel goes; sampling needs where each one comes from.
    return warp(frames[:, middle].float(), -warp(mean, -mean * mean.shape[-1] / frames.shape[-1]), mode="bicubic")
