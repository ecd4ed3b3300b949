"""The ways to stabilize a clip, each a short composition of the other packages' steps."""
