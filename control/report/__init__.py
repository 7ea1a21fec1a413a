"""The write-up of a campaign."""
