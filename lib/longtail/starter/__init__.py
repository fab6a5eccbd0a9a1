"""Files to start from: an example, and a project folder."""
