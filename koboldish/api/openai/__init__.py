"""OpenAI's protocol, and llama-server's /infill."""

from koboldish.api.openai import chat, completions, embeddings, infill

routes = [*completions.routes, *chat.routes, *embeddings.routes, *infill.routes]
