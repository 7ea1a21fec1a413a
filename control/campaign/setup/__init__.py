"""Starting a campaign, and changing how it is set up."""
