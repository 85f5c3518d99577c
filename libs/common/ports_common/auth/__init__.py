"""Workspaces, users and keys, and who is calling."""
