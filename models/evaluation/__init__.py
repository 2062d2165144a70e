"""The analyses of the two papers, as an HTML report and a JSON file."""
