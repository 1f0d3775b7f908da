"""Adapts the models to one camera."""
