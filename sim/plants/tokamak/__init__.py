"""A virtual DIII-D from reduced physics."""
