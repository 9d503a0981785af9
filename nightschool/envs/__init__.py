"""Environments: loading a user's, running one safely, and the bundled ones."""
