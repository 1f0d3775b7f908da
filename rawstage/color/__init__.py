"""White balance, highlights, color spaces and tone."""
