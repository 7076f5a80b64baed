#!/usr/bin/env python3
"""Runs koboldish from this checkout, setting it up first if need be."""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("koboldish needs Python 3.11 or later. Install it, and run this file with it.")

    from buildtools.launch import launch

    launch(sys.argv[1:])
