"""Connections to Postgres, and the schema: its migrations, and the source of its routines."""
