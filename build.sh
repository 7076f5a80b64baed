#!/bin/sh
# With no argument, builds dist/koboldish. `./build.sh --help` lists the rest.
cd "$(dirname "$0")" && exec "${PYTHON:-python3}" -m buildtools "$@"
