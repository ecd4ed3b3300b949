"""Scores of a video, measured independently of the stabilizer's own estimator."""
