"""All frames of a raw slice reconstructed together, as a few curves in time and an image of coefficients for each."""
