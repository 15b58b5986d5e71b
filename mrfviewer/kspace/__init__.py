"""Operators, priors, reconstruction, variational inference and design."""
