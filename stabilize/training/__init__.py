"""Scenes, pairs, losses and the stages of training."""
