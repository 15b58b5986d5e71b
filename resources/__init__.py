"""Built-in protocols, the icon and the style sheet."""
