"""Building HL7 and FHIR messages, and delivering them to receivers on this machine that do nothing else."""

import json
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from hl7apy.parser import parse_message

from benchmarks.rig.images import copy_study, small_study
from benchmarks.rig.nodes import Node
from benchmarks.rig.processes import LOOPBACK
from benchmarks.rig.ris import Ris
from mammography.messages import MessageKind
from node.admin import actions
from node.config import Peer
from node.destinations import MessageDestination, destination_for
from node.jobs.delivery import Courier
from node.jobs.heartbeat import Heartbeat
from node.ledger import deliveries, messages
from node.ledger.records import Study
from node.ledger.states import Queue
from node.site import Site

RECEIVERS = 30  # of each kind: a message is written once for each, so every delivery is a first one


class _AcceptingServer(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        entries = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["entry"]
        receipt = {"type": "transaction-response", "entry": [{"response": {"status": "201"}} for _ in entries]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(receipt).encode())

    def log_message(self, *_: object) -> None:
        pass


def _milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - start)


def _measure(site: Site, study: Study, url: str, kind: MessageKind) -> tuple[str, bytes]:
    """Return a line of figures, and one message."""
    peers = [Peer(ae_title=f"{kind}{number}", url=url, send=[kind]) for number in range(RECEIVERS)]
    site = Site(site.config.model_copy(update={"peers": peers}), site.ledger, site.store)
    actions.resend(site, study.uid, "benchmark")
    courier = Courier(site, Heartbeat(site, [Queue.DELIVER]))
    whole = statistics.median(_milliseconds(partial(courier.work, each.ae_title)) for each in peers)
    with site.ledger.read() as connection:
        sent = [each for each in deliveries.of_study(connection, study) if each.kind == kind and each.sent_at]
        message = messages.draft(connection, study, sent[0], site.config.birads.report)
    destination = destination_for(site, peers[0])
    assert message and len(sent) == RECEIVERS and isinstance(destination, MessageDestination)
    building = statistics.median(_milliseconds(partial(destination.encode, message)) for _ in peers)
    content = destination.encode(message)
    size = f"{len(content) / 1000:.1f} KB"
    return f"{kind}: {size}, built in {building:.1f} ms; built, stored and delivered in {whole:.1f} ms", content


def build_and_deliver(folder: Path) -> Iterator[str]:
    uid, paths = copy_study(small_study(folder / "simulated"), folder / "study")
    with Node(folder) as node:
        node.send(paths)
        study = node.settled(uid, 1)
    with Ris() as ris:
        line, content = _measure(node.site, study, ris.url, MessageKind.HL7)
    parsed = parse_message(content.decode())
    baseline = statistics.median(_milliseconds(parsed.to_er7) for _ in range(RECEIVERS))
    yield f"{line}. hl7apy writes out the same message, already built, in {baseline:.1f} ms"
    with ThreadingHTTPServer((LOOPBACK, 0), _AcceptingServer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield _measure(node.site, study, f"http://{LOOPBACK}:{server.server_address[1]}/fhir", MessageKind.FHIR)[0]
        server.shutdown()
