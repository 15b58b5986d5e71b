"""Finding the exams of a folder, from names and headers alone."""
