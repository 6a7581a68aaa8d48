"""A real local control plane for the demo. The tests and the benchmarks build on it."""
