"""From settings to a hazard curve, by way of the fast model's rollouts."""
