"""Whether memory, connections and tasks level off under a steady, mixed load."""
