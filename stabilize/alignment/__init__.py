"""Inverse compositional alignment of video frames, plain images and RGB-D pairs."""
