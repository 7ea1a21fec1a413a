"""The command line, the dashboard and the HTTP service."""
