"""Models of the resources, and their names, times, durations and quantities. No I/O."""
