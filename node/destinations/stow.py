"""A destination that takes STOW-RS."""

import uuid
from pathlib import Path
from xml.etree import ElementTree

import httpx
from pydicom import Dataset
from pydicom.datadict import keyword_for_tag

from mammography.attributes import items, number, text
from mammography.reports.context import item
from node.destinations.c_store import failed_store
from node.destinations.interface import UnreachableError
from node.destinations.web import BROKE_OFF, WebDestination, failed_request, let_in
from node.ledger.records import Answer, Delivery, Outcome


class StowRs(WebDestination):
    accept = "application/dicom+json"

    def _post(self, *objects: bytes) -> httpx.Response | None:
        boundary = uuid.uuid4().hex
        start = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
        body = b"".join(start + each + b"\r\n" for each in objects) + f"--{boundary}--\r\n".encode()
        kind = f'multipart/related; type="application/dicom"; boundary={boundary}'
        return self.request("POST", self.peer.address, body, {"Content-Type": kind})

    def check(self) -> None:
        """STOW-RS has no echo. A request with no object meets the same checks as any other, and stores nothing."""
        with self.connect(()):
            response = let_in(self._post())
        if response.status_code == httpx.codes.OK and response.content and _report(response) is None:
            raise UnreachableError("it answered with something other than STOW-RS: check its url and authorization")

    def deliver(self, output: Delivery, path: Path) -> Outcome:
        if (response := self._post(path.read_bytes())) is None:
            return BROKE_OFF
        code, report = response.status_code, _report(response) or Dataset()
        stored = {text(each, "ReferencedSOPInstanceUID") for each in items(report, "ReferencedSOPSequence")}
        failures = [*items(report, "FailedSOPSequence"), *items(report, "OtherFailuresSequence")]
        if response.is_success and output.sop_instance_uid in stored and not failures:
            return Outcome(Answer.DONE)
        if failures and not response.is_server_error:
            return failed_store(int(number(failures[0], "FailureReason") or 0x0110))
        if response.is_success:  # a login page, for one
            return Outcome(
                Answer.REFUSED, f"its answer (HTTP {code}) does not list the object as stored", unanswered=True
            )
        return failed_request(response, f"it did not store the object (HTTP {code})")


def _report(response: httpx.Response) -> Dataset | None:
    """Return the Store Instances Response, or None if the body is anything else."""
    try:
        if "xml" in response.headers.get("Content-Type", ""):  # some archives ignore Accept
            root = ElementTree.fromstring(response.content)
            return _from_xml(root) if root.tag.endswith("NativeDicomModel") else None
        body = response.json()
        return Dataset.from_json(body[0] if isinstance(body, list) else body)
    except Exception:  # the parsers raise whatever the bytes provoke
        return None


def _from_xml(parent: ElementTree.Element) -> Dataset:
    attributes: dict[str, object] = {}
    for element in parent.findall("{*}DicomAttribute"):
        keyword, value = keyword_for_tag(int(element.attrib["tag"], 16)), element.findtext("{*}Value", "").strip()
        if keyword.endswith("Sequence"):
            attributes[keyword] = [_from_xml(each) for each in element.findall("{*}Item")]
        elif keyword in ("ReferencedSOPInstanceUID", "FailureReason"):
            attributes[keyword] = value
    return item(**attributes)
