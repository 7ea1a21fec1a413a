"""The operator dashboard."""
