from io import BytesIO

from pydicom import dcmread

from mammography import codes
from mammography.reports import content
from mammography.reports.context import item


def encoded(dataset):
    dataset.save_as(buffer := BytesIO(), implicit_vr=False, little_endian=True)
    return buffer.getvalue()


def test_codes_that_are_encoded_ahead_give_the_same_bytes_as_plain_ones():
    plain = item(
        RelationshipType=content.MODIFIER,
        ValueType="CODE",
        ConceptNameCodeSequence=[codes.FINDING_SITE.item()],
        ConceptCodeSequence=[codes.BREAST.item()],
    )
    ours = content.code(content.MODIFIER, codes.FINDING_SITE, codes.BREAST)
    written = encoded(ours)
    assert written == encoded(plain)
    assert dcmread(BytesIO(written), force=True) == plain
    assert ours.get_item("ConceptCodeSequence").is_raw, "pydicom decoded it to write it: rework content._encoded_code"
