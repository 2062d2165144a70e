"""Read the YAML file. Every complaint names its line and a remedy."""

import difflib
import os
import re
import typing
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from node.config.settings import Config

Location = tuple[str | int, ...]

_SECRETS = {"broker", "database", "token", "authorization", "url", "oauth"}
_MAX_SETTINGS = 50_000  # aliases can multiply a small file without end
_VARIABLE = re.compile(r"\$\{(\w+)\}")
# A variable as shells write it, standing where a whole value, word, folder or password would.
_OTHER_VARIABLE = re.compile(r"\$[({]|(^|[\s:/])(\$[A-Za-z_]\w*|%[A-Za-z_]\w*%)($|[\s:/@])")
_CURLY_QUOTES = tuple("\u201c\u201d\u201e\u2018\u2019\u201a\u00ab\u00bb")


class ConfigError(Exception):
    pass


def load_config(path: Path) -> Config:
    reader = _Reader(path)
    settings = reader.read()
    try:
        config = Config.model_validate(settings, context={"folder": path.resolve().parent})
    except ValidationError as error:
        problems = [(each["loc"], _remedy(each)) for each in error.errors()]
    else:
        if not (problems := config.conflicts()):
            return config
    raise ConfigError("\n".join(reader.complaint(location, remedy) for location, remedy in problems))


class _Reader:
    """Scalars stay text until pydantic knows what is wanted: YAML would make NO false, and 0104 octal."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Location, int] = {(): 1}

    def read(self) -> Any:
        try:
            root = yaml.compose(self.path.read_bytes(), yaml.SafeLoader)
            return (self._plain(root, ()) if root else None) or {}
        except OSError as error:
            raise ConfigError(f"{self.path}: {error.strerror}. Name the configuration file with --config.") from error
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            remedy = "Use plain spaces, not tabs, and quote a value that starts with * or holds ': '."
            raise ConfigError(f"{self.path}, line {line}: {error.problem}. {remedy}") from None
        except (yaml.YAMLError, RecursionError) as error:
            raise ConfigError(f"{self.path} cannot be read as YAML text. Save it as UTF-8.") from error

    def complaint(self, location: Location, remedy: str) -> str:
        line = next(self.lines[location[:end]] for end in range(len(location), -1, -1) if location[:end] in self.lines)
        key = ".".join(part for part in location if isinstance(part, str)) or "the file"
        return f"{self.path}, line {line}: {key}: {remedy}"

    def _plain(self, node: yaml.Node, location: Location) -> Any:
        self.lines.setdefault(location, node.start_mark.line + 1)
        if len(self.lines) > _MAX_SETTINGS:
            raise ConfigError(self.complaint((), f"it holds more than {_MAX_SETTINGS} settings"))
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(child, (*location, index)) for index, child in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location)
        if node.tag.endswith(":null"):
            return None
        if node.value.startswith(_CURLY_QUOTES):
            raise ConfigError(
                self.complaint(location, 'curly quotes would become part of the value; use "straight" ones')
            )
        if _OTHER_VARIABLE.search(_VARIABLE.sub("x", node.value)):
            raise ConfigError(self.complaint(location, "write an environment variable as ${NAME}"))
        return _VARIABLE.sub(lambda match: self._variable(match[1], location), node.value)

    def _mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        seen = set()
        for key, _ in node.value:
            place = (*location, str(key.value))
            self.lines[place] = key.start_mark.line + 1
            if place in seen:
                raise ConfigError(self.complaint(place, "this key is given twice; keep one"))
            seen.add(place)
        yaml.SafeLoader("").flatten_mapping(node)
        plain = {str(key.value): self._plain(value, (*location, str(key.value))) for key, value in node.value}
        # A section whose lines are all commented out reads as null: it has its defaults, and a list is empty.
        for name in [name for name, value in plain.items() if value is None]:
            wanted = _annotation((*location, name))
            if typing.get_origin(wanted) is list:
                plain[name] = []
            elif isinstance(wanted, type) and issubclass(wanted, BaseModel):
                del plain[name]
        return plain

    def _variable(self, name: str, location: Location) -> str:
        if not os.environ.get(name):
            raise ConfigError(self.complaint(location, f"set the environment variable {name}"))
        return os.environ[name]


def _fields(annotation: Any) -> dict[str, Any]:
    models = (each for each in (annotation, *typing.get_args(annotation)) if hasattr(each, "model_fields"))
    return {name: field.annotation for model in models for name, field in model.model_fields.items()}


def _annotation(location: Location) -> Any:
    annotation: Any = Config
    for part in location:
        annotation = _fields(annotation).get(part) if isinstance(part, str) else annotation
    return annotation


def _remedy(error: ErrorDetails) -> str:
    location = error["loc"]
    if error["type"] == "extra_forbidden":
        known = list(_fields(_annotation(location[:-1])))
        close = difflib.get_close_matches(str(location[-1]).lower(), known, 1)
        return (
            f"unknown key; did you mean {close[0]}?" if close else f"unknown key; the keys here are {', '.join(known)}"
        )
    if error["type"] == "missing":
        return "this key is needed; add it"
    if error["type"] == "model_type":
        return f"it should hold keys such as '{next(iter(_fields(_annotation(location))), 'key')}: VALUE'"
    if error["type"] == "list_type":
        return "it should be a list, such as [a, b]"
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    shown = isinstance(error["input"], str) and not _SECRETS & set(location)
    return f"{error['input']!r} is not valid: {message}" if shown else message
