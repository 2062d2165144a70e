"""What every process of an installation opens: its settings, ledger and store."""

import contextlib
import os
import secrets
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from node.config import Config, load_config
from node.ledger.database import Ledger
from node.store import Store


class StartError(Exception):
    """Why a process cannot start, with the remedy."""


@dataclass(frozen=True)
class Site:
    config: Config
    ledger: Ledger
    store: Store

    @classmethod
    def open(cls, config: Config) -> "Site":
        try:
            (config.data_dir / "tmp").mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError as error:
            raise StartError(f"data_dir {config.data_dir} cannot be used: {error.strerror}. Choose another.") from error
        return cls(config, Ledger(config), Store(config.data_dir))

    @property
    def token(self) -> str:
        return self.config.web.token.get_secret_value() if self.config.web.token else self.secret("token")

    @property
    def console_link(self) -> str:
        """Whoever has this link can log in as an administrator, so it must never be logged."""
        return f"{self.config.web.url}/login?{urlencode({'token': self.token})}"

    def secret(self, name: str, first: str | None = None) -> str:
        """Read a file of data_dir that is written once: with `first`, or else with random text."""
        path = self.config.data_dir / name
        if not path.exists():
            draft = self.store.path(self.store.write((first or secrets.token_urlsafe(24)).encode(), ".secret"))
            with contextlib.suppress(FileExistsError):  # another process was first
                path.hardlink_to(draft)
            draft.unlink()
        if secret := path.read_text().strip():
            return secret
        raise StartError(f"{path} is empty. Delete it, and a new one is made.")

    @classmethod
    def enter(cls, config_path: Path) -> "Site":
        """Open the site for a whole process, so that all that it writes is private and under data_dir."""
        os.umask(0o077)
        site = cls.open(load_config(config_path))
        tempfile.tempdir = str(site.config.data_dir / "tmp")
        return site
