"""k-space in plain arrays, whose sampling is told by another file or by their zeros."""
