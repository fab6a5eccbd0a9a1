"""Longtail beside its peers. Run each script as `python -m benchmarks.NAME`."""
