"""The `recorded` environment: the agent runs for real, and stored episodes stand in for its tools and its users."""
