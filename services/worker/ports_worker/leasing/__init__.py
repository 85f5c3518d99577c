"""How runs come to this worker, stay with it, and leave one that has died."""
