"""What makes linear light a finished picture."""
