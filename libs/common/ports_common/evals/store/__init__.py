"""The SQL that more than one service runs on evals and golden sets."""
