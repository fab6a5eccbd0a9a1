"""In PostgreSQL each output is a view of the live version's rows.

A publish only inserts, updates and deletes rows. It takes no exclusive lock, which a replica would replay
without a timeout, so readers and publishers never wait for each other.
"""
