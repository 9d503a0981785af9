"""An OpenAI-compatible server that drives an `Episode` for an agent in any language."""
