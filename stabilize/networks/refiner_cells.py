"""What the refiner and its frozen form, which imports no torch, must agree on."""

STRIDE = 4  # pixels: the side of the cells that the ResNet sees
