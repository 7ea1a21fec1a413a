"""Questions about what might be. They log nothing."""
