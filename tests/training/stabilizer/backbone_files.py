"""Random networks with the layout of timm's and torchvision's files, only narrower, as those libraries build them."""

from collections import OrderedDict

import torch
from torch import nn


def named(**modules):
    return nn.Sequential(OrderedDict(modules))


class Block(nn.Module):
    def __init__(self, body, downsample):
        super().__init__()
        self.order = list(body)
        for name, module in body.items():
            self.add_module(name, module)
        self.downsample = downsample

    def forward(self, x):
        skip = self.downsample(x)
        for name in self.order:
            x = getattr(self, name)(x)
        return (x + skip).relu()


def stages(width, convolution, norm, arrange):
    def block(inputs, outputs):
        stride = outputs // inputs
        first = convolution(inputs, outputs, 3, stride, 1, bias=False), norm(outputs), nn.ReLU()
        second = convolution(outputs, outputs, 3, 1, 1, bias=False), norm(outputs)
        down = (convolution(inputs, outputs, 1, 2, bias=False), norm(outputs)) if stride == 2 else ()
        return Block(arrange(first, second), nn.Sequential(*down))

    widths = [width, width, 2 * width, 4 * width, 8 * width]
    return {
        f"layer{n}": nn.Sequential(block(*widths[n - 1 : n + 1]), block(widths[n], widths[n])) for n in (1, 2, 3, 4)
    }


def randomised(network):
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.Conv3d):
            nn.init.kaiming_normal_(module.weight)
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            for value, mean in (
                (module.weight, 1),
                (module.bias, 0),
                (module.running_mean, 0),
                (module.running_var, 1),
            ):
                nn.init.normal_(value, mean, 0.1)
    return network.eval().requires_grad_(False)


def resnet18(width=8):
    def arrange(first, second):
        return dict(zip(("conv1", "bn1", "act1", "conv2", "bn2"), (*first, *second), strict=True))

    torch.manual_seed(0)
    stem = {"conv1": nn.Conv2d(3, width, 7, 2, 3, bias=False), "bn1": nn.BatchNorm2d(width), "act1": nn.ReLU()}
    return randomised(named(**stem, maxpool=nn.MaxPool2d(3, 2, 1), **stages(width, nn.Conv2d, nn.BatchNorm2d, arrange)))


def r3d_18(width=4):
    def arrange(first, second):
        return {"conv1": nn.Sequential(*first), "conv2": nn.Sequential(*second)}

    torch.manual_seed(0)
    stem = nn.Conv3d(3, width, (3, 7, 7), (1, 2, 2), (1, 3, 3), bias=False), nn.BatchNorm3d(width), nn.ReLU()
    return randomised(named(stem=nn.Sequential(*stem), **stages(width, nn.Conv3d, nn.BatchNorm3d, arrange)))


def vgg19(width=4):
    torch.manual_seed(0)
    layers, inputs = [], 3
    for factor, count in ((1, 2), (2, 2), (4, 4), (8, 4), (8, 4)):
        for _ in range(count):
            layers += [nn.Conv2d(inputs, factor * width, 3, padding=1), nn.ReLU()]
            inputs = factor * width
        layers.append(nn.MaxPool2d(2))
    return randomised(named(features=nn.Sequential(*layers)))
