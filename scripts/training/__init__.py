"""Training of the shipped generic profile, with PyTorch."""
