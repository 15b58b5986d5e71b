"""The k-space design workspace."""
