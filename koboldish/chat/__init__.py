"""From messages to the engine's requests, and from its text back to messages. Knows no HTTP."""
