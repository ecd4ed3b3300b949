"""The paper's motion-blind method, in which the network alone decides where each point goes."""
