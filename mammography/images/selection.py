"""Choose one image for each of the four standard views."""

from collections.abc import Sequence
from dataclasses import dataclass

from mammography.images.header import Header, Kind
from mammography.images.views import SIDES, STANDARD_VIEWS, Side

Position = tuple[Side, str]
POSITIONS: tuple[Position, ...] = tuple((side, view) for side in SIDES for view in STANDARD_VIEWS)


@dataclass(frozen=True)
class Candidate:
    image: Header
    raw: Header | None = None  # The For Processing image from which it was made.


def _criteria(header: Header) -> dict[str, object]:
    """Rate an image on each criterion, the weightiest first. The keys are the words of `why_passed_over`."""
    return {
        "without a view modifier": not header.modified,
        "conventional, not synthetic": header.kind != Kind.SYNTHETIC,
        "implant-displaced": header.implant_displaced,
        "of the whole breast": not header.partial,
        "a later exposure": header.acquired,
        "processed, not raw": header.kind != Kind.RAW,
        "losslessly stored": not header.lossy,
        "last in UID order, and the two are otherwise alike": (len(header.sop_instance_uid), header.sop_instance_uid),
    }


def why_passed_over(header: Header, chosen: Header) -> str:
    deciding = next(name for name, value in _criteria(chosen).items() if value != _criteria(header)[name])
    return f"another image of this view was chosen: it is {deciding}"


def candidates(headers: Sequence[Header]) -> dict[Position, list[Candidate]]:
    """Rank the images of each view. The best is first, and the next stands in if its pixels cannot be used."""
    ranked = {}
    for position in POSITIONS:
        images = [each for each in headers if not each.reason and (each.laterality, each.view) == position]
        images.sort(key=lambda header: tuple(_criteria(header).values()), reverse=True)
        pairs = [Candidate(image, _raw_of(image, images)) for image in images]
        paired = [pair.raw for pair in pairs if pair.raw]
        if pairs:
            ranked[position] = sorted(
                pairs, key=lambda pair: (pair.image.modified, pair.image.kind == Kind.SYNTHETIC, pair.image in paired)
            )
    return ranked


def _raw_of(image: Header, images: Sequence[Header]) -> Header | None:
    if image.kind != Kind.PROCESSED:
        return None
    raws = [each for each in images if each.kind == Kind.RAW]
    named = [raw for raw in raws if raw.sop_instance_uid in image.source_uids]
    return next(iter(named or [raw for raw in raws if raw.acquired == image.acquired]), None)


def has_standard_views(headers: Sequence[Header], *, with_raw: bool) -> bool:
    kinds = {
        position: {each.kind for each in headers if not each.reason and (each.laterality, each.view) == position}
        for position in POSITIONS
    }
    if with_raw:
        return all(Kind.RAW in found and len(found) > 1 for found in kinds.values())
    return all(kinds.values())


def not_screening(headers: Sequence[Header]) -> str | None:
    """Say why this is not a screening exam, in which case no breast may be cleared."""
    mammograms = [each for each in headers if each.mammogram]
    if any(each.identity.sex == "M" for each in mammograms):
        return "the patient is male"
    if any(each.implant for each in mammograms):
        return "the exam shows an implant"
    if any(each.diagnostic for each in mammograms):
        return "the exam is diagnostic"
    return None
