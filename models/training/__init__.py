"""Training the fast model, and testing it on later shots."""
