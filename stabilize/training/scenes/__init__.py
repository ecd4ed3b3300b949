"""Generated scenes, for training and for `stabilize synth`."""
