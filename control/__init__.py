"""Optimizers, actuator plans, and the campaign with its log."""
