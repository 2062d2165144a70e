"""The settings of one peer: who it is, what it may do, and which results it gets in which form."""

# pydantic copies a default list for each instance.
# ruff: noqa: RUF012

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, model_validator

from mammography.findings import DensityCategory, Findings, Verdict
from mammography.messages import MessageKind
from mammography.reports import OutputKind
from node.config.hosts import ANY, is_loopback
from node.config.values import AeTitle, PeerHost, Port, Secret, Section, must_match

_KINDS = {kind.value: kind for kind in (*OutputKind, *MessageKind)}


def _kind(name: object) -> OutputKind | MessageKind:
    if str(name) not in _KINDS:
        raise ValueError(f"choose from {', '.join(_KINDS)}")
    return _KINDS[str(name)]


def _check_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:  # its message would quote the address
        raise ValueError("write its port as a number up to 65535, and an IPv6 address in brackets") from None
    if not parts.hostname:
        raise ValueError("add its host")
    if parts.scheme.startswith("mllp") and (not port or parts.path.strip("/") or parts.query):
        raise ValueError("write it as mllp://HOST:PORT")
    return url


def _in_the_clear(url: str) -> bool:
    return url.startswith("http:") and not is_loopback(urlsplit(url).hostname or "")


_NO_PASSWORD = "address, with no password in it"
Url = Annotated[
    str,
    must_match(r"(http|mllp)s?://[^\s@]+", f"use an http, https, mllp or mllps {_NO_PASSWORD}"),
    AfterValidator(_check_url),
]
HttpUrl = Annotated[str, must_match(r"https?://[^\s@]+", f"use an https {_NO_PASSWORD}"), AfterValidator(_check_url)]
Uri = Annotated[str, must_match(r"[a-z]+:\S+", "use the URI that the server has as the identifier's system")]
OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class StudyPolicy(Section):
    quiet_seconds: NonNegativeFloat = 300
    complete_quiet_seconds: NonNegativeFloat = 60
    expect_raw: bool = False
    max_age_days: NonNegativeFloat | None = 30


class Only(Section):
    """The results that a destination asks for. Each key that is given must hold."""

    bac: Annotated[list[Literal[Verdict, "not_assessed"]], OneOrMore, Field(min_length=1)] = []
    density: Annotated[list[DensityCategory], OneOrMore, Field(min_length=1)] = []
    recall: bool | None = None

    def admits(self, findings: Findings) -> bool:
        if self.bac and (findings.bac or "not_assessed") not in self.bac:
            return False
        if self.density and not (findings.density and findings.density.category in self.density):
            return False
        return bool(findings.recall) or not self.recall

    @property
    def in_words(self) -> str:
        conditions = []
        if self.bac:
            conditions.append(f"BAC {' or '.join(self.bac)}".replace("_", " "))
        if self.density:
            conditions.append(f"density {' or '.join(self.density)}")
        if self.recall:
            conditions.append("a suggested recall")
        return " with ".join(conditions)

    @model_validator(mode="after")
    def _clears_nobody(self) -> Self:
        if self.recall is False:
            raise ValueError("recall can only be true, as a result with no recall is not a negative one")
        return self


class Hl7(Section):
    sending_facility: str = ""
    receiving_application: str = ""
    receiving_facility: str = ""
    default_issuer: str = ""


class Fhir(Section):
    patient_systems: dict[str, Uri] = {}  # by the issuer of the patient ID


class OAuth(Section):
    token_url: HttpUrl
    client_id: Annotated[str, Field(min_length=1)]
    client_secret: Secret
    scope: str = ""


class Peer(Section):
    ae_title: AeTitle
    host: PeerHost | None = None
    port: Port | None = None
    allow: list[Literal["store", "query"]] = []
    send: list[Annotated[OutputKind | MessageKind, BeforeValidator(_kind)]] = []
    only: Only = Only()
    commit: bool = False
    rejection_notes: bool = False
    tls: bool = False
    url: Url | None = None
    authorization: Secret | None = None
    oauth: OAuth | None = None
    hl7: Hl7 = Hl7()
    fhir: Fhir = Fhir()
    study: StudyPolicy = StudyPolicy()

    @property
    def callable(self) -> bool:
        """Whether the node can open an association to it."""
        return bool(self.port and self.host and ANY not in (self.ae_title, self.host) and "/" not in self.host)

    @property
    def address(self) -> str:
        return self.url or (f"{self.host}:{self.port}" if self.port else str(self.host))

    @property
    def message_kind(self) -> MessageKind | None:
        """It is None for a peer that takes DICOM."""
        return next((kind for kind in MessageKind if kind in self.send), None)

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        url, kind = self.url or "", self.message_kind
        if kind and len(set(self.send)) > 1:
            raise ValueError(f"a peer that gets {kind} gets nothing else; make a second entry with another title")
        if (kind == MessageKind.HL7) != url.startswith("mllp"):
            raise ValueError("send: [hl7] and url: mllp://HOST:PORT go together")
        if kind == MessageKind.FHIR and (not url or "?" in url or "#" in url):
            raise ValueError("add the FHIR server's base as its url, with no query, such as https://ehr.example/fhir")
        if not self.host and (self.allow or not url):
            raise ValueError("add its host: a name, an address, a network such as 10.1.0.0/16, or '*' for any")
        if self.send and not (url or self.callable):
            raise ValueError("to send to it, give one AE title, one host and a port (or a STOW-RS url)")
        return self

    @model_validator(mode="after")
    def _has_no_idle_key(self) -> Self:
        if self.commit and (self.url or not self.send):
            raise ValueError("commit needs a DICOM destination: add send, and use host and port, not url")
        if self.rejection_notes and not self.send:
            raise ValueError("rejection_notes takes back what was sent, so add send")
        if self.only != Only() and not self.send:
            raise ValueError("only chooses among the results that are sent, so add send")
        for kind, section in ((MessageKind.HL7, self.hl7), (MessageKind.FHIR, self.fhir)):
            if section.model_dump(exclude_defaults=True) and kind != self.message_kind:
                raise ValueError(f"the {kind} section needs send: [{kind}]")
        return self

    @model_validator(mode="after")
    def _keeps_its_secrets(self) -> Self:
        url = self.url or ""
        if self.tls and url.startswith("http:"):
            raise ValueError("tls needs an https url")
        if self.oauth and (self.authorization or not url.startswith("http")):
            raise ValueError("oauth needs an https url, and takes the place of authorization")
        if self.authorization and self.message_kind == MessageKind.HL7:
            raise ValueError("MLLP has no authorization; use tls: true, with which the node shows its certificate")
        has_secret = self.oauth or (self.authorization and self.message_kind)
        if (has_secret and _in_the_clear(url)) or (self.oauth and _in_the_clear(self.oauth.token_url)):
            raise ValueError("a secret would cross the network unencrypted; use https")
        return self
