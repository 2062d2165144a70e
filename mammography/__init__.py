"""What a mammogram and a finding are. No torch, network or database."""

__version__ = "0.2.0"

PRODUCT = "mammonode"
