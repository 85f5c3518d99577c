"""The commands that reach the database."""
