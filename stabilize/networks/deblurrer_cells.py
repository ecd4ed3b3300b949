"""The sizes of what the deblurrer takes and gives, for code that must not import torch."""

DONORS = 3
CELL_PX = 4
DIRECTIONS = 4
BANDS = 2 * DIRECTIONS + 2
OFFERS = BANDS + 1  # of each donor: its bands, and its misfit, which puts back what only the frame shows
MISFITS = 3  # scales at which a donor, blurred to match, is compared with the frame
EVIDENCE = 3 * BANDS + MISFITS + 3
"""Powers for each cell of each donor. The last three: how far aligning moved and bent it, and being inside it."""
