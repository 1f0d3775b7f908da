"""Faces for rawpy and imageio."""
