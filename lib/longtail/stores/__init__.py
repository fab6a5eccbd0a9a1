"""Where applications read the lists: PostgreSQL, Redis and plain files."""
