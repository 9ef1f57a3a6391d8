"""Runs a user's NumPy reference in float64, window by window."""
