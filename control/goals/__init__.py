"""What a campaign is after, and what its shots must respect. Nothing here needs torch."""
