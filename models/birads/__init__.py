"""The BI-RADS 0/1/2 suggestion for a breast."""
