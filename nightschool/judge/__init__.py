"""A model that scores episodes which have no true score."""
