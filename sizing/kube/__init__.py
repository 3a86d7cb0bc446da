"""Kubernetes machinery that knows nothing of sizes."""
