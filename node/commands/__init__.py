"""The commands of `python -m node`, by subject. Each imports its heavy parts only when it runs."""
