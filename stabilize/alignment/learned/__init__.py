"""RGB-D alignment in torch, with the paper's learned modules."""
