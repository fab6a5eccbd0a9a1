"""Other recommenders, each set up to do its best."""
