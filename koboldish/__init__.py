"""A local text-generation server that does not read the same text twice."""

__version__ = "0.1.0"
