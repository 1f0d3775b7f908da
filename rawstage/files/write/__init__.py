"""From pixels to a file's bytes."""
