"""From arrays to RGBA pictures."""
