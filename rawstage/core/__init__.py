"""Plain records and their arithmetic: regions, filter arrays, captures and colorimetry."""
