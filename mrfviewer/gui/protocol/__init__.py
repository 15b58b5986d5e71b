"""The Protocol workspace: what a sequence can tell, and whether it could tell more."""
