"""The SQL of entity tags."""
