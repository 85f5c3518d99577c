"""The SQL of holds and rate limits."""
