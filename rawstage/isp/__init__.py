"""The stages, each one function over a region."""
