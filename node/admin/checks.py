"""`check`: try everything that the node depends on. Each failure comes with its remedy."""

import contextlib
import socket
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from node import broker
from node.admin import status
from node.config import ANY, EMBEDDED, Config, ConfigError, Peer, load_config
from node.destinations import UnreachableError, destination_for
from node.ledger import events, roster
from node.ledger.database import LedgerAccessError, LedgerError
from node.logs import describe
from node.service import retention
from node.site import Site, StartError
from node.store import Store

REFUSAL_HOURS = 0.25


class Check(BaseModel):
    name: str
    ok: bool
    detail: str


def echo_peer(site: Site, peer: Peer) -> Check:
    problem = None
    try:
        destination_for(site, peer).check()
    except UnreachableError as error:
        problem = str(error)
    with contextlib.suppress(LedgerAccessError), site.ledger.write() as connection:
        events.contact(connection, peer.ae_title, "out", peer.address, problem)
    return Check(name=f"peer {peer.ae_title}", ok=not problem, detail=problem or f"{peer.address} answers")


def run_checks(config_path: Path) -> Iterator[Check]:
    try:
        config = load_config(config_path)
    except ConfigError as error:
        yield Check(name="configuration", ok=False, detail=str(error))
        return
    yield Check(name="configuration", ok=True, detail=str(config_path))
    try:
        yield from _installation(Site.enter(config_path), config_path)
    except StartError as error:
        yield Check(name="disk", ok=False, detail=str(error))
    except (LedgerError, LedgerAccessError) as error:
        yield Check(name="ledger", ok=False, detail=str(error) if isinstance(error, LedgerError) else describe(error))
        yield _disk(config)


def _installation(site: Site, config_path: Path) -> Iterator[Check]:
    yield _ledger(site)
    yield _disk(site.config)
    yield _broker(site)
    yield from _processes(site, config_path)
    with ThreadPoolExecutor(8) as pool:
        yield from pool.map(partial(echo_peer, site), [peer for peer in site.config.peers if peer.callable or peer.url])
    yield from _refusals(site)


def _refusals(site: Site) -> Iterator[Check]:
    """Name each caller that the node has lately turned away, once for each reason."""
    with site.ledger.read() as connection:
        newest_first = status.recent_events(connection, ("refused",), REFUSAL_HOURS)
    latest = {(each.actor, each.detail): each.at for each in reversed(newest_first)}
    for (actor, why), at in latest.items():
        yield Check(name="refusal", ok=False, detail=f"{actor} was refused at {at:%H:%M}: {why}")


def _ledger(site: Site) -> Check:
    try:
        with site.ledger.write() as connection:
            events.record(connection, None, events.NODE, "checked")
    except LedgerAccessError as error:
        return Check(name="ledger", ok=False, detail=f"it cannot be written ({describe(error)})")
    return Check(name="ledger", ok=True, detail="SQLite in data_dir" if site.ledger.embedded else "PostgreSQL answers")


def _disk(config: Config) -> Check:
    store = Store(config.data_dir)
    free_mb, least_mb = store.free_bytes() / 1e6, config.limits.min_free_mb
    try:
        store.probe()
    except OSError as error:
        return Check(
            name="disk",
            ok=False,
            detail=f"data_dir cannot be written ({error.strerror}): check its owner and its space",
        )
    enough, detail = free_mb > retention.LOW_SPACE * least_mb, f"{free_mb / 1000:.1f} GB free"
    if not enough:
        detail += f"; images are refused below {least_mb} MB. "
        detail += "Add space, shorten retention.days, or clear failed deliveries"
    return Check(name="disk", ok=enough, detail=detail)


def _broker(site: Site) -> Check:
    if site.config.broker == EMBEDDED:
        return Check(name="broker", ok=True, detail="embedded")
    try:
        with broker.celery_app(site).connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
    except Exception as error:  # kombu wraps the driver's errors in several kinds of its own
        return Check(
            name="broker", ok=False, detail=f"Redis does not answer ({describe(error)}): start it, or correct `broker`"
        )
    return Check(name="broker", ok=True, detail="Redis answers")


def _processes(site: Site, config_path: Path) -> Iterator[Check]:
    config = site.config
    with socket.socket(socket.AF_INET6 if ":" in config.host else socket.AF_INET) as probe:
        probe.settimeout(3)
        host = "127.0.0.1" if config.host in (ANY, "0.0.0.0") else config.host
        try:
            running = probe.connect_ex((host, config.port)) == 0
        except socket.gaierror:
            yield Check(name="node", ok=False, detail=f"the name {host} does not resolve: correct `host`")
            return
    yield Check(
        name="node", ok=True, detail=f"port {config.port} is open" if running else "not running on this machine"
    )
    yield from _workers(site, node_is_running=running)
    yield from _models(site, config_path)


def _workers(site: Site, *, node_is_running: bool) -> Iterator[Check]:
    with site.ledger.read() as connection:
        workers = status.workers(connection)
    if problems := {each.problem for each in workers if each.problem}:
        yield Check(name="workers", ok=False, detail="; ".join(sorted(problems)))
    elif node_is_running and status.ready(workers):
        yield Check(name="workers", ok=True, detail=f"{len(workers)} alive")
    elif node_is_running:
        remedy = "wait if the node has just started, or see its log, or start `python -m workers`"
        yield Check(name="workers", ok=False, detail=f"none answers on one of the queues: {remedy}")


def _models(site: Site, config_path: Path) -> Iterator[Check]:
    """Report the models that the workers have loaded. With no such worker, a new process tries to load them."""
    with site.ledger.read() as connection:
        workers = [each for each in roster.alive(connection) if each.models]
    if workers:
        loaded = {", ".join(f"{m.name} {m.version}" for m in each.models) + f" on {each.device}" for each in workers}
        detail, differ = "; ".join(sorted(loaded)), roster.models_differ(workers)
        if differ:
            detail += ": they differ, so upgrade every worker"
        yield Check(name="models", ok=not differ, detail=detail)
    elif site.config.workers.local:
        command = [sys.executable, "-m", "workers", "--config", str(config_path), "models"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)  # the node never imports torch
        output = done.stderr if done.returncode else done.stdout
        yield Check(name="models", ok=not done.returncode, detail=output.strip()[-500:])
