"""A first device file, guessed from a machine's own logbook and traces."""
