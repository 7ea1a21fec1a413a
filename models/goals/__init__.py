"""The coming shot as goals see it: its chance of staying stable, and its measured quantities."""
