"""The Maps workspace."""
