"""A plan as files: for the control system, for programs and for the logbook."""
