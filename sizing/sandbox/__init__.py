"""A real local control plane and a sample fleet, for the demo, tests and benchmarks."""
