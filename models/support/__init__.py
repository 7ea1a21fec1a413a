"""What an archive can tell of each control, judged from its shots alone and with no model."""
