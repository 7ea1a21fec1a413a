"""`python -m nextshot.ui` is the `nextshot` command."""

from nextshot.ui.cli import main

main()
