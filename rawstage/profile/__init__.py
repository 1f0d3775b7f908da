"""The profile format, and finding a camera's profile."""
