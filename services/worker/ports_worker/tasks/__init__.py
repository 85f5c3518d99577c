"""Background tasks: their runner, and the two kinds that are built in."""
