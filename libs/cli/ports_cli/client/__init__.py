"""The commands that use the REST API."""
