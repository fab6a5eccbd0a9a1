"""Reading and cleaning input files."""
