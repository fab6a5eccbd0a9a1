"""One file per step: read from the lake, compute, commit to the lake."""
