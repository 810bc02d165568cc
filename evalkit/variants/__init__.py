"""A variant is a server and its presentation settings."""
