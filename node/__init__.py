"""The DICOM service and its state. Never imports torch, models or workers."""
