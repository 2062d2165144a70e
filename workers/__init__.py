"""Celery workers and the thin jobs that join the node to the models."""
