"""Golden sets, and the evals that run them."""
