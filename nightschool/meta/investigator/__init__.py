"""The investigator: a strong model that reads failures with tools, tries drafts on training tasks, and revises them."""
