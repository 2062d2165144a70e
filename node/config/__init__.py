"""The configuration: `settings` and `peers` have every key, and `file` reads them."""

from node.config.file import ConfigError, load_config
from node.config.hosts import ANY
from node.config.peers import OAuth, Peer, StudyPolicy
from node.config.settings import EMBEDDED, Config, Exclude, Limits, Quality, Tls, Web

__all__ = [
    "ANY",
    "EMBEDDED",
    "Config",
    "ConfigError",
    "Exclude",
    "Limits",
    "OAuth",
    "Peer",
    "Quality",
    "StudyPolicy",
    "Tls",
    "Web",
    "load_config",
]
