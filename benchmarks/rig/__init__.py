"""Real processes on loopback, for the benchmarks and the system tests."""
