"""Historical replay, the virtual tokamak and scoring."""
