"""From a source's reading to a shot on the device's grids, with its settings and its label."""
