"""Following the machine's state: what it may change into, and the evidence that it has."""
