"""Corrections on the mosaic."""
