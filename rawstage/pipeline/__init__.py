"""What is planned for one picture, and the order of its stages."""
