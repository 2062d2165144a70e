"""X-ray spectra and attenuation, tabulated ahead by `python -m models.physics.tabulate`."""
