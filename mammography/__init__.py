"""What a mammogram and a finding are. No torch, network or database."""

__version__ = "0.4.0"

PRODUCT = "mammonode"
