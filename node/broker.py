"""The broker only wakes workers: a task has no arguments, and means "claim the next job from the ledger"."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from node.config import EMBEDDED, Config
from node.ledger.states import Queue
from node.site import Site

WAKE_EXPIRES_SECONDS = 60


def task_name(queue: Queue) -> str:
    return f"mammonode.{queue}"


def reset_folder(config: Config) -> None:
    """The filesystem transport is not crash-safe, and holds nothing worth keeping."""
    shutil.rmtree(config.data_dir / "broker", ignore_errors=True)


def _folder(config: Config, name: str) -> Path:
    folder = config.data_dir / "broker" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def celery_app(site: Site) -> Any:
    from celery import Celery  # It is slow to import, and most commands do not need it.

    config, app = site.config, Celery("mammonode", set_as_current=False, fixups=[])
    options: dict[str, Any] = {"socket_connect_timeout": 3, "socket_timeout": 10, "health_check_interval": 10}
    options["global_keyprefix"] = f"mammonode-{site.ledger.identifier}:"  # Sites may share one Redis database.
    if config.broker == EMBEDDED:
        # The transport's readers can catch a file half written. So each process keeps its routing table to itself,
        # and writes messages to a folder of its own before it moves them to the one that is read.
        # That relies on kombu keeping each message as one JSON file, so pyproject.toml bounds its version.
        options = {
            "data_folder_in": str(_folder(config, "ready")),
            "data_folder_out": tempfile.mkdtemp(dir=_folder(config, "written")),
            "control_folder": tempfile.mkdtemp(dir=_folder(config, "control")),
            "polling_interval": 0.01,
        }
    app.conf.update(
        broker_url="filesystem://localhost" if config.broker == EMBEDDED else config.broker,
        broker_transport_options=options,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_default_queue=str(Queue.ANALYSE),
        task_ignore_result=True,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_prefetch_multiplier=1,
        worker_redirect_stdouts=False,
    )
    return app


class Waker:
    """Sends the task that makes a worker look for a job."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._app: Any = None

    def wake(self, queue: Queue) -> None:
        self._app = app = self._app or celery_app(self._site)
        if self._site.config.broker != EMBEDDED:
            _send(app, queue)
            return
        options = app.conf.broker_transport_options
        try:
            _send(app, queue)
            for message in Path(options["data_folder_out"]).iterdir():
                json.loads(message.read_bytes())  # A full disk cuts it short, and that would kill its reader.
                message.rename(_folder(self._site.config, "ready") / message.name)
        except Exception:
            self._app = None  # Its routing table may be cut short too.
            for folder in (options["data_folder_out"], options["control_folder"]):
                shutil.rmtree(folder, ignore_errors=True)
            self._site.store.probe()  # This raises a clearer error than the transport's.
            raise


def _send(app: Any, queue: Queue) -> None:
    with app.connection_for_write() as connection:
        connection.ensure_connection(max_retries=0)
        app.send_task(
            task_name(queue), queue=str(queue), expires=WAKE_EXPIRES_SECONDS, connection=connection, retry=False
        )
