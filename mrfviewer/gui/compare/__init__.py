"""Two or more results side by side: days of one subject, or our map and that of another tool."""
