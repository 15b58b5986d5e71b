"""GLLiM and its rivals on plain arrays; knows nothing of MRI."""
