"""Habits tell which of their own purchases a customer needs again, and when."""
