"""The types and plumbing that every layer shares."""
