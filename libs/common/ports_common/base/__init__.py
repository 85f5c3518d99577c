"""What any part of Ports may use. It knows nothing of runs, and reaches no database."""
