"""The Mask to maps workspace."""
