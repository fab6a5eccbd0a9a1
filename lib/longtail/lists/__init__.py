"""From a model's scores to the lists that are served."""
