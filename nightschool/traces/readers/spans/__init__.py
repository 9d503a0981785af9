"""Reads what tracers export. Each module makes a `Span` of its own records, and `merging` makes an episode of them."""
