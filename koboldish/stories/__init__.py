"""The web client's library: storage, file formats, lorebooks, prompts and replies."""
