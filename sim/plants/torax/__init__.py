"""A plant whose transport and current diffusion are TORAX's. It needs the `torax` extra."""
