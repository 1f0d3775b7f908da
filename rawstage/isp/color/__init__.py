"""White balance, highlights, the color matrix and the encoding."""
