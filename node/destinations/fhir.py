"""A FHIR R4 server, which takes each message as one transaction."""

from pathlib import Path
from typing import Literal

import httpx
from pydantic import AliasPath, BaseModel, Field, ValidationError

from mammography.messages.message import Message
from node.destinations.interface import MessageDestination, UnreachableError
from node.destinations.web import BROKE_OFF, WebDestination, failed_request, let_in
from node.ledger.records import Answer, Delivery, Outcome

_MEDIA_TYPE = "application/fhir+json"
# A server's own words may quote her name, so only the standard's codes for what is wrong reach the log.
_CAUSES = {
    "not-found": "it does not know the patient, or the url is wrong",
    "multiple-matches": "it has several patients with this ID",
    "forbidden": "the node may not write there",
    "not-supported": "it lacks transactions or conditional updates",
    **dict.fromkeys(("invalid", "structure", "required", "value", "code-invalid"), "it finds the Bundle invalid"),
}


# These read only what is needed, so that a flaw elsewhere in an answer does not undo a delivery.
class _Capabilities(BaseModel):
    version: str = Field(alias="fhirVersion")


class _Written(BaseModel):
    status: str = Field(validation_alias=AliasPath("response", "status"), pattern=r"^2\d\d")


class _Receipt(BaseModel):
    type: Literal["transaction-response"]
    entry: list[_Written] = Field(min_length=1)


class _Refusal(BaseModel):
    code: str = Field(validation_alias=AliasPath("issue", 0, "code"))


class FhirServer(WebDestination, MessageDestination):
    accept = _MEDIA_TYPE
    suffix = ".json"

    def encode(self, message: Message) -> bytes:
        from mammography.messages.bundle import bundle  # its library would slow the start of every command

        return bundle(message, self.peer.fhir.patient_systems)

    def check(self) -> None:
        """Most servers show their capabilities to anyone, so a search that finds nothing tries the authorization."""
        base = self.peer.address.rstrip("/")
        with self.connect(()):
            try:
                capabilities = _Capabilities.model_validate_json(
                    let_in(self.request("GET", f"{base}/metadata")).content
                )
            except ValidationError:
                raise UnreachableError("it answered with something other than FHIR: check its url") from None
            if not capabilities.version.startswith("4."):
                raise UnreachableError("it does not speak FHIR R4: use the url of its R4 service")
            found = self.request("GET", f"{base}/DiagnosticReport?identifier=urn:ietf:rfc:3986%7Curn:oid:2.25.0")
            if found is None or found.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
                let_in(found)

    def deliver(self, output: Delivery, path: Path) -> Outcome:
        headers = {"Content-Type": f"{_MEDIA_TYPE}; charset=utf-8", "Prefer": "return=minimal"}
        if (response := self.request("POST", self.peer.address, path.read_bytes(), headers)) is None:
            return BROKE_OFF
        status = f"HTTP {response.status_code}"
        if not response.is_success:
            return failed_request(response, f"{_cause(response)} ({status})")
        try:
            _Receipt.model_validate_json(response.content)
        except ValidationError:  # a login page, for one
            return Outcome(Answer.REFUSED, f"its answer ({status}) does not confirm the transaction", unanswered=True)
        return Outcome(Answer.DONE)


def _cause(response: httpx.Response) -> str:
    try:
        return _CAUSES[_Refusal.model_validate_json(response.content).code]
    except (ValidationError, KeyError):
        return "it did not take the Bundle; its own log says why"
