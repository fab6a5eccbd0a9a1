"""Held-out splits and metrics."""
