"""CSV and xlsx tables of shots, traces and labels."""
