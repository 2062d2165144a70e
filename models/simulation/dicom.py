"""Simulated pixels as DICOM mammograms."""

from dataclasses import dataclass
from datetime import date

import numpy as np
from pydicom import Dataset
from pydicom.uid import generate_uid

from mammography import codes
from mammography.arrays import Array
from mammography.images import views
from mammography.images.header import Kind
from mammography.reports.context import assign, item

_MATERIALS = {"Mo": "MOLYBDENUM", "Rh": "RHODIUM", "W": "TUNGSTEN", "Ag": "SILVER", "Al": "ALUMINUM"}
_ORIENTATIONS = {("L", "CC"): "AR", ("R", "CC"): "PL", ("L", "MLO"): ("A", "FR"), ("R", "MLO"): ("P", "FL")}


@dataclass(frozen=True)
class Exam:
    name: str  # It is the patient's ID, and the seed of every UID.
    pixel_mm: float
    beam: str = "W/Rh"
    kvp: float = 28
    thickness_mm: float = 50

    def uid(self, *parts: str) -> str:
        return generate_uid(entropy_srcs=["mammonode simulation", repr(self), *parts])

    def image(self, side: views.Side, view: str, kind: Kind, pixels: Array, bits: int) -> Dataset:
        """`pixels` have the chest wall on the left; a right breast is stored mirrored, as devices do."""
        raw, (target, material) = kind == Kind.RAW, self.beam.split("/")
        acquired = f"090{2 * views.SIDES.index(side) + views.STANDARD_VIEWS.index(view)}00"
        view_code = codes.VIEWS[view].item()
        view_code.ViewModifierCodeSequence = []
        image = item(
            SOPClassUID=views.FOR_PROCESSING if raw else views.FOR_PRESENTATION,
            SOPInstanceUID=self.uid(side, view, kind),
            SeriesInstanceUID=self.uid(kind),
            StudyInstanceUID=self.uid(),
            PatientName=f"Simulated^{self.name}",
            PatientID=self.name,
            PatientBirthDate="19550101",
            PatientSex="F",
            AccessionNumber=self.name[-16:],
            StudyID="1",
            StudyDate=f"{date.today():%Y%m%d}",
            StudyTime="090000",
            ContentDate=f"{date.today():%Y%m%d}",
            ContentTime=acquired,
            StudyDescription="Simulated screening mammogram",
            ReferringPhysicianName=None,
            Modality="MG",
            Manufacturer="Simulator",
            DeviceSerialNumber="SIMULATOR",
            StationName="SIMULATOR",
            SeriesNumber=1 + list(Kind).index(kind),
            InstanceNumber=1 + int(acquired[3]),
            ImageType=["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"]
            if kind == Kind.SYNTHETIC
            else ["ORIGINAL", "PRIMARY", ""],
            PresentationIntentType="FOR PROCESSING" if raw else "FOR PRESENTATION",
            ImageLaterality=side,
            ViewCodeSequence=[view_code],
            PatientOrientation=list(_ORIENTATIONS[side, view]),
            AnatomicRegionSequence=[codes.BREAST.item()],
            OrganExposed="BREAST",
            PositionerType="MAMMOGRAPHIC",
            DetectorType="DIRECT",
            AcquisitionContextSequence=[],
            ImagerPixelSpacing=[f"{self.pixel_mm:.6g}"] * 2,
            AnodeTargetMaterial=_MATERIALS[target],
            FilterMaterial=_MATERIALS[material],
            KVP=f"{self.kvp:g}",
            BodyPartThickness=f"{self.thickness_mm:.0f}",
            Grid="FOCUSED",
            PixelIntensityRelationship="LIN" if raw else "LOG",
            PixelIntensityRelationshipSign=1 if raw else -1,
            PresentationLUTShape="INVERSE" if raw else "IDENTITY",
            RescaleIntercept="0",
            RescaleSlope="1",
            RescaleType="US",
            BurnedInAnnotation="NO",
            LossyImageCompression="00",
        )
        if not raw:
            assign(image, WindowCenter=str(2 ** (bits - 1)), WindowWidth=str(2**bits))
        if kind == Kind.PROCESSED:
            source = item(
                ReferencedSOPClassUID=views.FOR_PROCESSING, ReferencedSOPInstanceUID=self.uid(side, view, Kind.RAW)
            )
            source.SpatialLocationsPreserved = "YES"
            image.SourceImageSequence = [source]
        image.set_pixel_data(
            stored(pixels, side), "MONOCHROME1" if raw else "MONOCHROME2", bits, generate_instance_uid=False
        )
        return image


def stored(array: Array, side: views.Side) -> Array:
    """Turn an array whose chest wall is on the left the way that a device stores this side."""
    return np.ascontiguousarray(array[:, ::-1]) if side == "R" else array
