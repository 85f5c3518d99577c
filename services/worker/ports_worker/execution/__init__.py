"""Performs what the loop decides, and commits the steps."""
