"""The mask design workspace."""
