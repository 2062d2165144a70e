"""Breast arterial calcification: where it is, and how much."""
