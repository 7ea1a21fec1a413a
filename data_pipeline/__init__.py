"""Device descriptions, sources of shots, labelling and the archive."""
