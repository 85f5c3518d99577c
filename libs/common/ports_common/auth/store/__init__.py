"""The SQL of workspaces, users and keys."""
