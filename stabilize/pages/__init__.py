"""Showing videos together: the side-by-side video and page of `stabilize compare`, and `stabilize study`."""
