"""The SQL of the commands that work on the database as a whole."""
