"""The prompt cache: what is kept, who may use it, and how it gets back into the context."""
