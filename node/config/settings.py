"""Every setting, with its default. config.yaml explains them, and `file` reads it."""

# pydantic copies a default list for each instance.
# ruff: noqa: RUF012

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from mammography.bands import Bands
from mammography.calibration import Calibration
from mammography.findings import BiradsReport
from mammography.rates import PercentRange
from mammography.thresholds import DeviceThreshold
from node.config.hosts import ANY, covers, is_loopback
from node.config.peers import Peer, StudyPolicy
from node.config.values import AeTitle, Classifier, Existing, Host, Place, Port, Secret, Section, must_match

EMBEDDED = "embedded"


class Workers(Section):
    local: bool = True
    device: Annotated[str, must_match(r"auto|cpu|cuda(:\d+)?", "use auto, cpu, cuda or cuda:N")] = "auto"
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"


class Models(Section):
    bac: Existing | None = None
    birads: Classifier | None = None
    density: Existing | None = None


class Bac(Section):
    bands: Bands | None = None


class Birads(Section):
    report: BiradsReport = "recall"
    saliency: bool = True
    thresholds: list[DeviceThreshold] = []


class Priors(Section):
    peer: AeTitle | None = None
    wait_seconds: NonNegativeFloat = 120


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
        if bool(self.certificate) != bool(self.key) or not (is_loopback(self.host) or self.certificate):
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
    broker: Annotated[str, must_match(r"embedded|rediss?://\S+", "use embedded, or redis://HOST:PORT/0")] = Field(
        default=EMBEDDED, repr=False
    )
    database: Annotated[
        str,
        must_match(
            r"embedded|postgres(ql)?(\+psycopg)?://\S+", "use embedded, or postgresql://USER:PASSWORD@HOST/NAME"
        ),
    ] = Field(default=EMBEDDED, repr=False)
    workers: Workers = Workers()
    web: Web = Web()
    study: StudyPolicy = StudyPolicy()
    bac: Bac = Bac()
    birads: Birads = Birads()
    priors: Priors = Priors()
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

    def source(self, title: str | None) -> Peer | None:
        """Return the peer with this title, if the node can call it and it may store here, as C-MOVE needs."""
        named = (each for each in self.peers if each.ae_title == title)
        return next((each for each in named if each.callable and "store" in each.allow), None)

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
            if peer.only.recall and self.birads.report == "none":
                found.append((("peers", index, "only"), "birads.report is none, so no recall may be told; drop recall"))
        if self.priors.peer and not self.source(self.priors.peer):
            found.append((("priors", "peer"), "list this title under peers, with its host, port and allow: [store]"))
        keys = [(each.device, each.model) for each in self.birads.thresholds]
        for index, key in enumerate(keys):
            if key in keys[:index]:
                found.append((("birads", "thresholds", index), "this device and model are given twice; keep one"))
        return found
