"""The sizes of what the deblurrer takes and gives, for code that must not import torch."""

DONORS = 2
CELL_PX = 8
DIRECTIONS = 4
BANDS = 2 * DIRECTIONS + 2
OFFERS = BANDS + 1  # of each donor: its bands, and its misfit, which puts back what only the frame shows
MISFITS = 3  # of a donor that is blurred to match: as it is, smoothed, and the worst of the smoothed one
EVIDENCE = 3 * BANDS + MISFITS + 3
"""Powers for each cell of each donor. The last three: how far aligning moved and bent it, and being inside it."""
