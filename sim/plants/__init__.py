"""The simulated machines on which optimizers are compared."""
