"""From files and servers into an archive."""
