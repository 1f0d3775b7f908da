"""The engine's compiled row operations."""
