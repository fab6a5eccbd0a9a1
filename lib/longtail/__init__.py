"""A batch recommender on Apache Spark."""
