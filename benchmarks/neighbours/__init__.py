"""A quiet workspace beside each of several floods."""
