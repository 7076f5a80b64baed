"""The files that people bring and take away. Readers make `Record`s; writers take them."""
