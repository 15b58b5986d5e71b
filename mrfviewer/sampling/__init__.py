"""From images and a budget to masks and their comparison."""
