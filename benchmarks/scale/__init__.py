"""How much one machine holds: waiting and suspended runs, open streams, readers, stored runs, and nothing at all."""
