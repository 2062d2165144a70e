"""The science: views in, findings out. No services or database."""
