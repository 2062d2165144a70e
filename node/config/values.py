"""The kinds of value that settings have, each with its check."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationInfo

from node.config.hosts import check_own_host, check_peer_host


def must_match(pattern: str, remedy: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value.strip()):
            raise ValueError(remedy)
        return value.strip()

    return AfterValidator(check)


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    return ((info.context or {}).get("folder", Path.cwd()) / path.expanduser()).resolve()


def _existing(path: Path) -> Path:
    if not path.exists():
        raise ValueError(f"{path} does not exist; a relative path counts from the configuration file")
    return path


def _folder_or_class(source: str, info: ValidationInfo) -> str:
    """A class is named as FILE.py:CLASS or MODULE:CLASS. Only a worker imports it."""
    if re.fullmatch(r"[\w.]+(?<!\.py):\w+", source):
        return source
    match = re.fullmatch(r"(.+\.py)(:\w+)", source)
    place, name = match.groups() if match else (source, "")
    return f"{_existing(_beside_file(Path(place), info))}{name}"


def _not_a_word_for_nothing(secret: SecretStr) -> SecretStr:
    if secret.get_secret_value().strip().lower() in ("", "none", "null", "nil", "false", "true", "no", "off"):
        raise ValueError("this word would become the secret; for no value write null, without quotes")
    return secret


AeTitle = Annotated[str, must_match(r"[ -\[\]-~]{1,16}", "use 1 to 16 ASCII characters, with no backslash")]
Host = Annotated[str, AfterValidator(check_own_host)]
PeerHost = Annotated[str, AfterValidator(check_peer_host)]
Secret = Annotated[SecretStr, Field(min_length=1), AfterValidator(_not_a_word_for_nothing)]
Port = Annotated[int, Field(ge=1, le=65535)]
Place = Annotated[Path, AfterValidator(_beside_file)]
Existing = Annotated[Place, AfterValidator(_existing)]
Classifier = Annotated[str, BeforeValidator(str), AfterValidator(_folder_or_class)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
