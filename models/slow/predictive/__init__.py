"""The coming shot: its chance of staying stable, and its measured quantities."""
