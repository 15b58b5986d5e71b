"""Two days of one subject: their registration, and what changed between them."""
