"""Spark tasks over blocks of ratings."""
