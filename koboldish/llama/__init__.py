"""Handles onto the C++ shim. Nothing outside this package imports the cffi module."""
