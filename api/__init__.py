"""Between-shot advice on avoiding tearing modes in the DIII-D tokamak."""
