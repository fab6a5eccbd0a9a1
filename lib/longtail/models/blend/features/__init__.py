"""In the blend's second stage, groups of features describe each candidate to the ranker."""
