"""A campaign's stored record: its append-only log, and the files beside it."""
