"""How the camera moved, and the path that it should have taken."""
