"""One simulator per sequence."""
