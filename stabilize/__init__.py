"""Steady, uncropped video. Names load on first use, so that importing the package costs nothing."""
