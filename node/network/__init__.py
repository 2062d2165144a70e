"""The DICOM services, over pynetdicom."""
