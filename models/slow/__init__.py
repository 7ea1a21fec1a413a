"""The slow model: a GP that corrects the prior from shot to shot."""
