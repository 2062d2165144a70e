"""The broker only wakes workers: a task has no arguments, and means "claim the next job from the ledger"."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from node.config import EMBEDDED, Config
from node.ledger.roster import Queue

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


def celery_app(config: Config) -> Any:
    from celery import Celery  # slow to import, and most commands do not need it

    app = Celery("mammonode", set_as_current=False, fixups=[])
    options: dict[str, Any] = {"socket_connect_timeout": 3, "socket_timeout": 10, "health_check_interval": 10}
    if config.broker == EMBEDDED:
        # The transport's readers can catch a file half written. So each process keeps its routing table to itself,
        # and writes messages to a folder of its own before it moves them to the one that is read.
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
    def __init__(self, config: Config) -> None:
        self._config, self._app = config, celery_app(config)

    def wake(self, queue: Queue) -> None:
        with self._app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
            self._app.send_task(
                task_name(queue), queue=str(queue), expires=WAKE_EXPIRES_SECONDS, connection=connection, retry=False
            )
        if self._config.broker == EMBEDDED:
            for message in Path(self._app.conf.broker_transport_options["data_folder_out"]).iterdir():
                message.rename(_folder(self._config, "ready") / message.name)
