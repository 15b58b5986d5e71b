"""The simulated brain."""
