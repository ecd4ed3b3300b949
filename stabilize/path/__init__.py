"""The second step, planning: the path, the zoom and the donors of each frame. It sees no full-size pixels."""
