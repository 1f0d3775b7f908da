"""The profiles that ship with rawstage."""
