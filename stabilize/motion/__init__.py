"""The first step, measuring: how the camera moved from frame to frame. It knows no setting of the path."""
