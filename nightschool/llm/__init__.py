"""Calls to models. The only package that imports litellm."""
