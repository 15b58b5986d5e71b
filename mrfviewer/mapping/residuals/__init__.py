"""What a series' residuals say: its noise, whether its model is right, and what a reconstruction has hidden."""
