"""The configuration: `settings` has every key, and `file` reads them."""

from node.config.file import ConfigError, load_config
from node.config.hosts import ANY
from node.config.settings import EMBEDDED, Config, Exclude, Limits, Peer, Quality, StudyPolicy, Tls, Web

__all__ = [
    "ANY",
    "EMBEDDED",
    "Config",
    "ConfigError",
    "Exclude",
    "Limits",
    "Peer",
    "Quality",
    "StudyPolicy",
    "Tls",
    "Web",
    "load_config",
]
