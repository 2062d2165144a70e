"""A site's DICOM images with BAC masks, as DICOM SEG or as PNG."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import PIL.Image
from pydicom import Dataset, dcmread, uid

from mammography import codes
from mammography.arrays import Mask
from mammography.attributes import first, items, text
from mammography.errors import UnusableImageError
from mammography.files import read_attributes
from mammography.folders import Study, find_studies, open_study
from mammography.images.header import Header
from mammography.images.selection import Candidate, candidates
from models.datasets.examples import DatasetError, Example, split_patients
from models.preparation.breast import Breast
from models.preparation.view import read_breast

_BAC_LABEL = re.compile(r"\bBAC\b|ARTER|VASCULAR", re.IGNORECASE)


@dataclass(frozen=True)
class MaskedStudy:
    files: Study
    masks: dict[Candidate, list[Path]]  # for each view that has any

    @property
    def header(self) -> Header:
        return next(iter(self.masks)).image

    def mask(self, choice: Candidate) -> Mask:
        return np.any([read_mask(path, choice.image) for path in self.masks[choice]], axis=0)


def patient_of(header: Header) -> str:
    return header.identity.patient_id or header.study_instance_uid


def masked_studies(folder: Path) -> Iterator[MaskedStudy]:
    """A PNG is named as its image's file, or by its SOP Instance UID. No mask does not mean no BAC."""
    by_name = defaultdict(list)
    for path in folder.rglob("*.[pP][nN][gG]"):
        by_name[path.stem].append(path)
    found = False
    for paths in find_studies([folder])[0].values():
        files, segs = open_study(paths), defaultdict(list)
        for header, path in files.items():
            if header.sop_class_uid == uid.SegmentationStorage:
                for source in _sources(read_attributes(path)):
                    segs[source].append(path)
        masks = {}
        for best, *_ in candidates(list(files)).values():
            path, name = files[best.image], best.image.sop_instance_uid
            beside = [each for stem in {path.stem, path.name} for each in by_name[stem] if each.parent == path.parent]
            if sources := segs[name] or by_name[name] or beside:
                masks[best] = sources
        if masks:
            found = True
            yield MaskedStudy(files, masks)
    if not found:
        raise DatasetError(
            f"{folder} has no mammogram with a mask: add a DICOM SEG, or a PNG of the same name, for each"
        )


def _frame_source(frame: Dataset) -> str:
    return text(first(frame, "DerivationImageSequence", "SourceImageSequence"), "ReferencedSOPInstanceUID")


def _sources(seg: Dataset) -> set[str]:
    """Empty frames may be left out, so an image counts as outlined if the object refers to it at all."""
    series = items(seg, "ReferencedSeriesSequence")
    listed = {
        text(each, "ReferencedSOPInstanceUID") for one in series for each in items(one, "ReferencedInstanceSequence")
    }
    return listed | set(map(_frame_source, items(seg, "PerFrameFunctionalGroupsSequence")))


def read_mask(path: Path, image: Header) -> Mask:
    mask = _from_png(path) if path.suffix.lower() == ".png" else _from_seg(path, image)
    if mask.shape != image.shape:
        raise DatasetError(
            f"{path} is {mask.shape[::-1]} pixels and its image {image.shape[::-1]}: save it at full size"
        )
    if mask.mean() > 0.3:
        raise DatasetError(f"{path} marks most of the image: BAC should be white, and the rest black")
    return mask


def _from_png(path: Path) -> Mask:
    try:
        colours = np.asarray(PIL.Image.open(path).convert("RGBA"), np.uint16)
    except OSError as error:
        raise DatasetError(f"{path} is not a readable PNG") from error
    levels = colours[..., :3].max(axis=-1) * colours[..., 3]
    return levels > levels.max() // 2


def _from_seg(path: Path, image: Header) -> Mask:
    seg = dcmread(path)
    wanted = {
        each.SegmentNumber
        for each in seg.SegmentSequence
        if len(seg.SegmentSequence) == 1
        or _BAC_LABEL.search(each.SegmentLabel)
        or text(first(each, "SegmentedPropertyTypeCodeSequence"), "CodeValue") == codes.VASCULAR_CALCIFICATION.value
    }
    if not wanted:
        raise DatasetError(f"{path} has several segments and none is BAC: label it 'BAC'")
    mask, shared = np.zeros((seg.Rows, seg.Columns), bool), first(seg, "SharedFunctionalGroupsSequence")
    for frame, pixels in zip(
        seg.PerFrameFunctionalGroupsSequence, seg.pixel_array.reshape(-1, *mask.shape), strict=True
    ):
        source = _frame_source(frame) or _frame_source(shared)
        if not source and len(_sources(seg) - {""}) > 1:
            raise DatasetError(f"{path} does not say which image each of its frames belongs to")
        segment = first(frame, "SegmentIdentificationSequence") or first(shared, "SegmentIdentificationSequence")
        if source in ("", image.sop_instance_uid):
            if seg.SegmentationType == "LABELMAP":
                mask |= np.isin(pixels, list(wanted - {0}))
            elif segment.ReferencedSegmentNumber in wanted:
                mask |= pixels > seg.get("MaximumFractionalValue", 1) // 2
    return mask


def masked_examples(folder: Path, cache: Path) -> tuple[list[Example], list[str]]:
    """Return the examples, split by patient and prepared, and a line on each image that cannot be used."""
    studies = list(masked_studies(folder))
    splits = split_patients(patient_of(study.header) for study in studies)
    examples, skipped = [], []
    for study in studies:
        for choice, masks in study.masks.items():
            image, patient = choice.image, patient_of(study.header)
            assert image.laterality and image.view
            # The name keys the cache, so it changes when a file does.
            name = f"{image.sop_instance_uid} {[path.stat().st_mtime_ns for path in (study.files[image], *masks)]}"
            prepare = partial(_prepare, study, choice)
            example = Example(
                name,
                patient,
                splits[patient],
                image.laterality,
                image.view,
                "",
                prepare,
                cache,
                image.study_instance_uid,
            )
            try:
                example.arrays()
                examples.append(example)
            except UnusableImageError as error:
                skipped.append(f"{study.files[image]}: {error}")
    return examples, skipped


def _prepare(study: MaskedStudy, choice: Candidate) -> tuple[Breast, Mask]:
    breast = read_breast(study.files[choice.image], choice.image)
    return breast, breast.place(study.mask(choice))
