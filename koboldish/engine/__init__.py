"""Turns requests into text, on one thread that owns the context. Knows no HTTP."""
