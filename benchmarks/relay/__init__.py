"""An OpenAI-compatible endpoint whose answers come from files, for a strong model that has no endpoint of its own."""
