"""Joins the rules to the API server."""
