"""Each kind of named list is one file here, and one line in registry.py."""
