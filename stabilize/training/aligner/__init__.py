"""Training the aligner's learned modules."""
