"""Acting, in NumPy, and learning, in torch. Nothing here knows of processes or messages."""
