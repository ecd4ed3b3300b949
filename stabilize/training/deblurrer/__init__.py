"""Training the deblurrer: a simulated camera, and the three stages."""
