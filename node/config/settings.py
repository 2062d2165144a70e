"""Every setting, with its default. config.yaml explains them, and `file` reads it."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from mammography.bands import Bands
from mammography.calibration import Calibration
from mammography.findings import BiradsReport
from mammography.rates import PercentRange
from mammography.reports import OutputKind
from mammography.thresholds import DeviceThreshold
from node.config.hosts import ANY, check_own_host, check_peer_host, covers

EMBEDDED = "embedded"


def _must_match(pattern: str, remedy: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value.strip()):
            raise ValueError(remedy)
        return value.strip()

    return AfterValidator(check)


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    return ((info.context or {}).get("folder", Path.cwd()) / path.expanduser()).resolve()


def _existing(path: Path) -> Path:
    if not path.exists():
        raise ValueError(f"{path} does not exist; a relative path counts from the configuration file")
    return path


def _folder_or_class(source: str, info: ValidationInfo) -> str:
    """A class is named as FILE.py:CLASS or MODULE:CLASS. Only a worker imports it."""
    if re.fullmatch(r"[\w.]+(?<!\.py):\w+", source):
        return source
    match = re.fullmatch(r"(.+\.py)(:\w+)", source)
    place, name = match.groups() if match else (source, "")
    return f"{_existing(_beside_file(Path(place), info))}{name}"


def _not_a_word_for_nothing(secret: SecretStr) -> SecretStr:
    if secret.get_secret_value().strip().lower() in ("", "none", "null", "nil", "false", "true", "no", "off"):
        raise ValueError("this word would become the secret; for no value write null, without quotes")
    return secret


AeTitle = Annotated[str, _must_match(r"[ -\[\]-~]{1,16}", "use 1 to 16 ASCII characters, with no backslash")]
Host = Annotated[str, AfterValidator(check_own_host)]
PeerHost = Annotated[str, AfterValidator(check_peer_host)]
Secret = Annotated[SecretStr, Field(min_length=1), AfterValidator(_not_a_word_for_nothing)]
Port = Annotated[int, Field(ge=1, le=65535)]
Place = Annotated[Path, AfterValidator(_beside_file)]
Existing = Annotated[Place, AfterValidator(_existing)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class StudyPolicy(Section):
    quiet_seconds: NonNegativeFloat = 300
    complete_quiet_seconds: NonNegativeFloat = 60
    expect_raw: bool = False
    max_age_days: NonNegativeFloat | None = 30


class Peer(Section):
    ae_title: AeTitle
    host: PeerHost | None = None
    port: Port | None = None
    allow: list[Literal["store", "query"]] = []
    send: list[OutputKind] = []
    commit: bool = False
    rejection_notes: bool = False
    tls: bool = False
    url: (
        Annotated[str, _must_match(r"https?://[^\s@]+", "use an http or https address, with no password in it")] | None
    ) = None
    authorization: Secret | None = None
    study: StudyPolicy = StudyPolicy()

    @property
    def callable(self) -> bool:
        """Whether the node can open an association to it."""
        return bool(self.port and self.host and ANY not in (self.ae_title, self.host) and "/" not in self.host)

    @property
    def address(self) -> str:
        return self.url or (f"{self.host}:{self.port}" if self.port else str(self.host))

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.host and (self.allow or not self.url):
            raise ValueError("add its host: a name, an address, a network such as 10.1.0.0/16, or '*' for any")
        if self.send and not (self.url or self.callable):
            raise ValueError("to send to it, give one AE title, one host and a port (or a STOW-RS url)")
        if self.commit and (self.url or not self.send):
            raise ValueError("commit needs a DICOM destination: add send, and use host and port, not url")
        if self.rejection_notes and not self.send:
            raise ValueError("rejection_notes takes back what was sent, so add send")
        return self


class Workers(Section):
    local: bool = True
    device: Annotated[str, _must_match(r"auto|cpu|cuda(:\d+)?", "use auto, cpu, cuda or cuda:N")] = "auto"
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"


class Models(Section):
    bac: Existing | None = None
    birads: Annotated[str, BeforeValidator(str), AfterValidator(_folder_or_class)] | None = None
    density: Existing | None = None


class Bac(Section):
    bands: Bands | None = None


class Birads(Section):
    report: BiradsReport = "recall"
    saliency: bool = True
    thresholds: list[DeviceThreshold] = []


class Quality(Section):
    recall_percent: PercentRange | None = None
    bac_percent: PercentRange | None = None
    failures_in_a_row: PositiveInt = 5


class Tls(Section):
    certificate: Existing
    key: Existing
    ca: Existing
    port: Port = 2762


class Web(Section):
    host: Host = "127.0.0.1"
    port: Port = 8080
    token: Secret | None = None
    certificate: Existing | None = None
    key: Existing | None = None
    names: list[str] = []

    @property
    def url(self) -> str:
        host = self.names[0] if self.names else "localhost" if self.host in (ANY, "0.0.0.0", "::") else self.host
        return f"http{'s' if self.certificate else ''}://{f'[{host}]' if ':' in host else host}:{self.port}"

    @model_validator(mode="after")
    def _encrypted(self) -> Self:
        loopback = re.fullmatch(r"127\.[\d.]+|::1|localhost", self.host)
        if bool(self.certificate) != bool(self.key) or not (loopback or self.certificate):
            raise ValueError("on any address but loopback the console needs TLS: add its certificate and key")
        return self


class Limits(Section):
    max_object_mb: PositiveInt = 4096
    max_associations: PositiveInt = 64
    min_free_mb: PositiveInt = 1024
    job_seconds: PositiveFloat = 300
    commitment_seconds: PositiveFloat = 900


class Retention(Section):
    days: NonNegativeFloat | None = 14
    unused_days: NonNegativeFloat = 2


class Exclude(Section):
    stations: list[str] = []
    procedures: list[str] = []


_TRIAL = StudyPolicy(complete_quiet_seconds=2, quiet_seconds=10, max_age_days=None)


class Config(Section):
    ae_title: AeTitle = "MAMMONODE"
    host: Host = "127.0.0.1"
    port: Port = 11112
    data_dir: Place = Field(default=Path("data"), validate_default=True)
    broker: Annotated[str, _must_match(r"embedded|rediss?://\S+", "use embedded, or redis://HOST:PORT/0")] = Field(
        default=EMBEDDED, repr=False
    )
    database: Annotated[
        str,
        _must_match(
            r"embedded|postgres(ql)?(\+psycopg)?://\S+", "use embedded, or postgresql://USER:PASSWORD@HOST/NAME"
        ),
    ] = Field(default=EMBEDDED, repr=False)
    workers: Workers = Workers()
    web: Web = Web()
    study: StudyPolicy = StudyPolicy()
    bac: Bac = Bac()
    birads: Birads = Birads()
    quality: Quality = Quality()
    peers: list[Peer] = [Peer(ae_title=ANY, host="127.0.0.1", allow=["store"], study=_TRIAL)]
    tls: Tls | None = None
    models: Models = Models()
    calibration: list[Calibration] = []
    exclude: Exclude = Exclude()
    retention: Retention = Retention()
    limits: Limits = Limits()

    @property
    def destinations(self) -> dict[str, Peer]:
        return {peer.ae_title: peer for peer in self.peers if peer.send}

    def policy_for(self, peer: Peer) -> StudyPolicy:
        return self.study.model_copy(update=peer.study.model_dump(exclude_unset=True))

    def conflicts(self) -> list[tuple[tuple[str | int, ...], str]]:
        """Settings that are valid alone but not together: where each is, and its remedy."""
        found: list[tuple[tuple[str | int, ...], str]] = []
        for index, peer in enumerate(self.peers):
            namesakes = [other for other in self.peers[:index] if other.ae_title == peer.ae_title]
            if peer.send and any(other.send for other in namesakes):
                found.append((("peers", index, "ae_title"), "two destinations have this title; give each its own"))
            elif peer.host and any(other.host and covers(other.host, peer.host) for other in namesakes):
                remedy = "an earlier entry has this title and host too; merge the two, or put the narrower one first"
                found.append((("peers", index, "ae_title"), remedy))
            if peer.tls and not self.tls:
                found.append((("peers", index, "tls"), "add the node's certificate, key and ca under a top-level tls"))
        keys = [(each.device, each.model) for each in self.birads.thresholds]
        for index, key in enumerate(keys):
            if key in keys[:index]:
                found.append((("birads", "thresholds", index), "this device and model are given twice; keep one"))
        return found
