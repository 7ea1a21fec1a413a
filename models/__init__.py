"""The fast dynamics model, the prior that it gives, and the slow model that corrects it."""
