"""What an archive supports, whether its forecasts would have come true, and its doubtful labels."""
