"""Where things are stored, and how a run is committed."""
