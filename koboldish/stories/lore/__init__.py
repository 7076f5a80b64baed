"""Lorebooks, activated by SillyTavern's rules."""
