"""The Gaussian process on what the prior misses in the log hazard."""
