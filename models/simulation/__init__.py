"""Findings, breasts and exposures with known truth."""
