"""Grades the runs of evals, as a background task: first by rule, then by a judge."""
