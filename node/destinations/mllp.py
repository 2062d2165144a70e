"""An HL7 receiver, which takes each message over MLLP on a connection of its own and acknowledges it."""

import asyncio
import contextlib
import re
import ssl
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import hl7
from hl7.mllp import HL7StreamReader, HL7StreamWriter, InvalidBlockError, open_hl7_connection

from mammography.messages.message import Message, control_id
from mammography.messages.oru import Routing, oru
from node.destinations.interface import MessageDestination, UnreachableError
from node.ledger.records import Answer, Delivery, Outcome
from node.network.transport import CONNECT_SECONDS

ACK_SECONDS = 30
_HANG_UP_SECONDS = 0.5
_ACCEPTED = ("AA", "CA")
_REFUSED = ("AE", "AR", "CE", "CR")


class Mllp(MessageDestination):
    suffix = ".hl7"

    def encode(self, message: Message) -> bytes:
        settings = self.peer.hl7.model_dump()
        settings["receiving_application"] = settings["receiving_application"] or self.peer.ae_title
        return oru(message, Routing(sending_application=self.site.config.ae_title, **settings))

    def connect(self, outputs: Sequence[Delivery]) -> contextlib.nullcontext[None]:
        """`deliver` connects, so that a late acknowledgement is never read as the answer to the next message."""
        return contextlib.nullcontext()

    def check(self) -> None:
        asyncio.run(self._try_connection())

    def deliver(self, output: Delivery, path: Path) -> Outcome:
        return asyncio.run(self._exchange(path.read_bytes(), control_id(output.sop_instance_uid)))

    @contextlib.asynccontextmanager
    async def _connection(self) -> AsyncIterator[tuple[HL7StreamReader, HL7StreamWriter]]:
        url = urlsplit(self.peer.address)
        tls = self.tls_context() if self.peer.tls or url.scheme == "mllps" else None
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                reader, writer = await open_hl7_connection(url.hostname, url.port, ssl=tls)
        except OSError as error:
            remedy = "its certificate, and that it speaks TLS" if isinstance(error, ssl.SSLError) else "its url"
            raise UnreachableError(f"no answer ({type(error).__name__}): check {remedy}") from error
        try:
            yield reader, writer
        finally:
            writer.close()
            with contextlib.suppress(OSError):
                await asyncio.wait_for(writer.wait_closed(), _HANG_UP_SECONDS)

    async def _try_connection(self) -> None:
        """HL7 has no echo. A receiver that refuses the node's certificate or address hangs up unasked."""
        async with self._connection() as (reader, _):
            try:
                await asyncio.wait_for(reader.read(1), _HANG_UP_SECONDS)
            except TimeoutError:
                return
            except OSError:
                pass
        raise UnreachableError("it did not wait for a message: check its url, and that it trusts this node")

    async def _exchange(self, content: bytes, control_id: str) -> Outcome:
        async with self._connection() as (reader, writer):
            try:
                async with asyncio.timeout(ACK_SECONDS):
                    writer.writeblock(content)
                    return _outcome(await reader.readblock(), control_id)
            except TimeoutError:
                return Outcome(Answer.LATER, f"no acknowledgement came in {ACK_SECONDS} s", unanswered=True)
            except (OSError, asyncio.IncompleteReadError):
                return Outcome(Answer.LATER, "the connection broke off with no acknowledgement", unanswered=True)
            except (InvalidBlockError, ValueError):  # the second is an answer of more than 64 KB
                return Outcome(Answer.REFUSED, "its answer is not framed as MLLP", unanswered=True)


def _outcome(answer: bytes, control_id: str) -> Outcome:
    """The receiver's own words may quote her name, so only its codes reach the log."""
    try:
        ack = hl7.parse(re.sub(r"[\r\n]+", "\r", answer.decode(errors="replace")))
        code, acknowledged = ack["MSA.F1"].strip(), ack["MSA.F2"].strip()
    except Exception:  # the parser raises whatever the bytes provoke
        return Outcome(Answer.REFUSED, "its answer is not an acknowledgement", unanswered=True)
    # A receiver that could not read the message has no control ID to refuse it by.
    if code in _REFUSED and acknowledged in (control_id, ""):
        return Outcome(Answer.REFUSED, f"it refused the message ({code}{_error_code(ack)}); its own log says why")
    if code in _ACCEPTED and acknowledged == control_id:
        return Outcome(Answer.DONE)
    return Outcome(Answer.REFUSED, "its acknowledgement does not accept this control ID", unanswered=True)


def _error_code(ack: hl7.Message) -> str:
    with contextlib.suppress(LookupError):
        if re.fullmatch(r"\d{3}", number := ack["ERR.F3.R1.C1"]):
            return f", HL7 error {number}"
    return ""
