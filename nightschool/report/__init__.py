"""What a person reads before approving: one patch in review, and the HTML report."""
