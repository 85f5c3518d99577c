"""What a run is: its request, its steps, and what callers see of both."""
