"""From a file's bytes to a capture or a picture."""
