"""Benchmarks: `./build.sh bench`. `docs/performance.md` has the figures and their method."""
