"""This package measures models on held-out ratings, and lists against what people did next."""
