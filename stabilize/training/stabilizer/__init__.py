"""The stabilization network's three stages of training."""
