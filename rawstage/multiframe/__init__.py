"""Reconstruction from several frames, recognition priors, and their limits."""
