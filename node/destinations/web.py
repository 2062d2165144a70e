"""What the destinations that speak HTTP share: TLS, authorization, and the meaning of a status."""

import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from node.config import OAuth
from node.destinations.interface import Destination, UnreachableError
from node.ledger.records import Answer, Delivery, Outcome
from node.network.transport import ANSWER_SECONDS, CONNECT_SECONDS

BROKE_OFF = Outcome(Answer.LATER, "the connection broke off", unanswered=True)
_PASSING = (httpx.codes.UNAUTHORIZED, httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS)
_REMEDIES = {401: "authorization", 403: "authorization", 404: "url", 405: "url"}


class _Grant(BaseModel):
    access_token: str


class WebDestination(Destination):
    accept: str  # the media type of its answers
    _client: httpx.Client

    @contextmanager
    def connect(self, outputs: Sequence[Delivery]) -> Iterator[None]:
        """Proxy variables are ignored: patient data goes where the configuration says, and nowhere else."""
        peer, timeout = self.peer, httpx.Timeout(ANSWER_SECONDS, connect=CONNECT_SECONDS)
        urls = (peer.address, peer.oauth.token_url if peer.oauth else "")
        # Loading the system's authorities takes longer than a whole delivery, so plain HTTP gets a context with none.
        encrypted = any(url.startswith("https") for url in urls)
        verify = self.tls_context() if encrypted else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        with httpx.Client(verify=verify, timeout=timeout, trust_env=False) as self._client:
            if peer.oauth:
                self._client.headers["Authorization"] = f"Bearer {self._token(peer.oauth)}"
            elif peer.authorization:
                self._client.headers["Authorization"] = peer.authorization.get_secret_value().strip()
            self._client.headers["Accept"] = self.accept
            yield

    def _token(self, oauth: OAuth) -> str:
        """Each connection gets a new token, so none is stored and none expires in use."""
        form = {"grant_type": "client_credentials"} | ({"scope": oauth.scope} if oauth.scope else {})
        client = quote(oauth.client_id, safe=""), quote(oauth.client_secret.get_secret_value(), safe="")
        try:
            response = self._client.post(oauth.token_url, data=form, auth=client)
            return _Grant.model_validate_json(response.content).access_token
        except httpx.RequestError as error:
            raise UnreachableError(f"no token ({type(error).__name__}): check oauth.token_url") from error
        except ValidationError:  # its message would quote the answer
            remedy = "check oauth's client_id, client_secret and scope"
            raise UnreachableError(f"no token (HTTP {response.status_code}): {remedy}") from None

    def request(
        self, method: str, url: str, content: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> httpx.Response | None:
        """Returns None if the request went out and no answer came."""
        try:
            return self._client.request(method, url, content=content, headers=headers)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise UnreachableError(f"no answer ({type(error).__name__}): check its url and certificate") from error
        except httpx.RequestError:
            return None


def let_in(response: httpx.Response | None) -> httpx.Response:
    """Raise UnreachableError if the answer to a trial shows that no delivery could work."""
    if response is None:
        raise UnreachableError("it took the connection but gave no answer: check its url")
    code = response.status_code
    if code in _REMEDIES or response.is_redirect or code > httpx.codes.INTERNAL_SERVER_ERROR:
        raise UnreachableError(f"it answered HTTP {code}: check its {_REMEDIES.get(code, 'url, and that it runs')}")
    return response


def failed_request(response: httpx.Response, problem: str) -> Outcome:
    code = response.status_code
    answer = Answer.LATER if response.is_server_error or code in _PASSING else Answer.REFUSED
    # A gateway's error says nothing of what the server behind it did.
    return Outcome(answer, problem, unanswered=code in (httpx.codes.BAD_GATEWAY, httpx.codes.GATEWAY_TIMEOUT))
