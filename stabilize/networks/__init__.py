"""The networks, and finding, checking and freezing their weights."""
