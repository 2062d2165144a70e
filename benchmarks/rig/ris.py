"""An HL7 receiver that shares no code with the node's sender: hl7apy's MLLP server."""

import ssl
import threading
from collections.abc import Callable
from typing import Any, Self

from hl7apy.mllp import AbstractHandler, MLLPServer

from benchmarks.rig.processes import LOOPBACK

Reply = Callable[[str], str]  # from a control ID to the bytes of an answer; an empty one hangs up


def acknowledgement(control_id: str, code: str = "AA", more: str = "") -> str:
    return f"\x0bMSH|^~\\&|RIS||MAMMONODE||20270101120000||ACK^R01^ACK|1|P|2.5.1\rMSA|{code}|{control_id}\r{more}\x1c\r"


class _Handler(AbstractHandler):  # type: ignore[misc]
    def __init__(self, message: str, ris: "Ris") -> None:
        super().__init__(message)
        self._ris = ris

    def reply(self) -> str:
        self._ris.received.append(self.incoming_message)
        reply = self._ris.next_replies.pop(0) if self._ris.next_replies else acknowledgement
        return reply(self.incoming_message.split("|")[9])


class Ris:
    """It keeps every message, and accepts it unless `next_replies` has another answer."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.received: list[str] = []
        self.next_replies: list[Reply] = []
        self._server = MLLPServer(LOOPBACK, 0, {"ORU^R01^ORU_R01": (_Handler, self)})
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"mllp://{LOOPBACK}:{self._server.server_address[1]}"

    def peer(self, **settings: Any) -> dict[str, Any]:
        return {"ae_title": "RIS", "url": self.url, "send": ["hl7"]} | settings

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
