"""The running node: start every part, wait for a signal, stop them in order."""

import fcntl
import gc
import signal
import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from mammography import PRODUCT, __version__, wording
from node import broker
from node.config import EMBEDDED, Config
from node.logs import log
from node.network.listener import Listener
from node.routine import Routine
from node.service import orphans, retention
from node.service.scheduler import Scheduler
from node.service.supervisor import Supervisor
from node.site import Site, StartError


def serve(site: Site, config_path: Path) -> None:
    config, stopping = site.config, threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with ExitStack() as parts:
        if EMBEDDED in (config.broker, config.database):
            _lock(parts, config.data_dir)
            broker.reset_folder(config)
        supervisor = Supervisor(site, config_path)
        parts.callback(supervisor.stop)
        listener = Listener(site)
        parts.callback(listener.stop)
        routines = (
            *Scheduler(site, listener.sessions.in_transfer).routines,
            Routine("Watching the workers", supervisor.watch, Supervisor.ROUND_SECONDS),
            Routine("Retention", partial(retention.apply, site), retention.ROUND_SECONDS),
            Routine("Removing orphaned files", orphans.Sweeper(site).sweep, orphans.ROUND_SECONDS),
        )
        for routine in routines:
            routine.start()
            parts.callback(routine.stop)
        gc.freeze()  # pynetdicom forces a full collection every 12 s, which stalls intake while it walks the libraries.
        for line in _start_up_lines(config):
            log.info("%s", line)
        while not stopping.wait(0.5):  # A signal that lands on another thread does not end the wait.
            pass
        log.info("Stopping")
    log.info("Stopped")


def _lock(parts: ExitStack, data_dir: Path) -> None:
    lock = parts.enter_context((data_dir / "node.lock").open("w"))
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise StartError(f"Another node is using {data_dir}. Stop it, or give this one its own data_dir.") from error


def _without_password(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}" if parts.scheme else url


def _start_up_lines(config: Config) -> list[str]:
    senders = [f"{peer.ae_title}@{peer.host}" for peer in config.peers if "store" in peer.allow]
    destinations = [
        f"{title} at {peer.address} ({', '.join(peer.send)})" for title, peer in config.destinations.items()
    ]
    ledger, broker_address = _without_password(config.database), _without_password(config.broker)
    return [
        f"{PRODUCT} {__version__}: {wording.DISCLAIMER}",
        f"Listening as {config.ae_title} on {config.host}:{config.port}"
        + (f", and with TLS on {config.tls.port}" if config.tls else ""),
        f"Taking images from {', '.join(senders) or 'nobody: no peer has `allow: [store]`'}",
        f"Results go to {'; '.join(destinations) or 'no PACS yet, and are kept here: add a peer with `send`'}",
        f"Data in {config.data_dir}; ledger {ledger}; broker {broker_address}",
        "Starting the workers, which name their device and models next"
        if config.workers.local
        else "Workers run elsewhere: python -m workers",
    ]
