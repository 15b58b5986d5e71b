"""A k-space design: its named masks, what they do to the test images, and its file."""
