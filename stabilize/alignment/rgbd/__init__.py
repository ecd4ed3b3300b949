"""Classical alignment of RGB-D pairs and sequences."""
