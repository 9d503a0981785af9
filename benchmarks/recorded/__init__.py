"""Checks the gate on recordings against the same gate in a real sandbox."""
