"""Importing a Llama-architecture safetensors checkpoint as a GGUF, without torch."""
