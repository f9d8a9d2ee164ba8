"""The processes that run a user's code. Only control.py needs more than the standard library."""
