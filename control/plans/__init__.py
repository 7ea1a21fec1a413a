"""From controls to what each gyrotron does, and the files that say so."""
