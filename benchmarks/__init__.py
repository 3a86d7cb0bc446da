"""Measures the real controller on a real API server."""
