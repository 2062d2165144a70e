"""Errors whose messages are shown to people and logged, and so hold no patient data."""


class UnreadableObjectError(Exception):
    """Not a DICOM object that can be filed under a study."""


class UnusableImageError(Exception):
    """An image that cannot be analysed."""
