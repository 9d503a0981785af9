"""What a night leaves behind: diagnoses, verdicts, proposals, runs and the audit log."""
