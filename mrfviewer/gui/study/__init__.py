"""The Study workspace: what changed, and in whom."""
