"""Generated charts and DNG files, for the sample, the benchmarks and the tests."""
