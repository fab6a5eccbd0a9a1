"""One file per model: its settings and its class."""
