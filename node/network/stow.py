"""STOW-RS, as another kind of destination."""

import uuid
from typing import Any

import httpx
from sqlalchemy import Row

from node.config import Config, Peer
from node.ledger.deliveries import Outcome
from node.network.calling import UnreachableError
from node.network.sending import MISSING_FILE
from node.network.transport import CONNECT_SECONDS, tls_context
from node.store import Store


def connect(config: Config, peer: Peer) -> httpx.Client:
    """Proxy variables are ignored: patient data goes where the configuration says, and nowhere else."""
    headers = {"Accept": "application/dicom+json"}
    if peer.authorization:
        headers["Authorization"] = peer.authorization.get_secret_value()
    verify = tls_context(config.tls, server=False) if peer.tls and config.tls else True
    return httpx.Client(
        headers=headers, verify=verify, timeout=httpx.Timeout(60, connect=CONNECT_SECONDS), trust_env=False
    )


def _request(client: httpx.Client, method: str, peer: Peer, **options: Any) -> httpx.Response:
    assert peer.url
    try:
        return client.request(method, peer.url, **options)
    except httpx.TransportError as error:
        raise UnreachableError(f"no answer ({type(error).__name__}): check its url and certificate") from error


def probe(config: Config, peer: Peer) -> None:
    """STOW-RS has no echo, so this shows only that a server answers and does not reject the credentials."""
    with connect(config, peer) as client:
        if (code := _request(client, "OPTIONS", peer).status_code) == httpx.codes.UNAUTHORIZED:
            raise UnreachableError(f"it answered HTTP {code}: check its authorization")


def post(client: httpx.Client, peer: Peer, store: Store, item: Row[Any]) -> Outcome:
    if not store.path(item.path).is_file():
        return MISSING_FILE
    boundary = uuid.uuid4().hex
    body = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
    body += store.path(item.path).read_bytes() + f"\r\n--{boundary}--\r\n".encode()
    kind = f'multipart/related; type="application/dicom"; boundary={boundary}'
    response = _request(client, "POST", peer, content=body, headers={"Content-Type": kind})
    # A login page answers 200 too. With one object, 202 means a warning or a failure, and only the body says which.
    failed = any(tag in response.text for tag in ("00081197", "FailureReason"))
    if response.status_code in (200, 202) and not failed and "html" not in response.headers.get("Content-Type", ""):
        return Outcome()
    passing = response.is_server_error or response.status_code in (401, 408, 429)
    return Outcome(f"it did not store the object (HTTP {response.status_code})", refused=not passing)
