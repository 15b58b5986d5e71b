"""What a study says as a whole: its tables, its courses over time and its quality control."""
