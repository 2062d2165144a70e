"""The console: pages rendered on the server, a JSON API, health and metrics."""
