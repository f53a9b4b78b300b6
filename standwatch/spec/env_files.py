"""Variables that come from files: an env file, or the mounted secret that `VAR_FILE` names."""

import contextlib
import io
import json
from collections.abc import Mapping
from pathlib import Path

import dotenv
from dotenv.parser import parse_stream

from standwatch.spec import limits


def read(path: Path) -> dict[str, str]:
    """Raises ValueError, with a sentence that names the file and none of its values."""
    text = _text(path)
    for binding in parse_stream(io.StringIO(text)):
        if binding.error or "\0" in binding.original.string:
            blank = len(binding.original.string) - len(binding.original.string.lstrip("\n"))
            raise ValueError(
                f"{path}, line {binding.original.line + blank}: write NAME=value, and close any quote"
            )
    values = dotenv.dotenv_values(stream=io.StringIO(text))
    return {name: value for name, value in values.items() if value is not None}


def names_beside(folder: Path) -> set[str]:
    """Those that its `.env` sets. That may be another program's, so no fault in it counts."""
    with contextlib.suppress(ValueError):
        if (folder / ".env").is_file():
            return {
                each.key
                for each in parse_stream(io.StringIO(_text(folder / ".env")))
                if each.key and each.value
            }
    return set()


def mounted(name: str, environment: Mapping[str, str]) -> str | None:
    """None unless the variable is empty or unset and `NAME_FILE` is set. Raises ValueError."""
    if environment.get(name) or not (path := environment.get(f"{name}_FILE")):
        return None
    try:
        return _text(Path(path)).rstrip("\n")
    except ValueError as error:
        raise ValueError(f"{name}_FILE: {error}") from None


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(limits.ENV_FILE_BYTES + 1)
        if len(raw) > limits.ENV_FILE_BYTES:
            raise ValueError(f"{path} is larger than {limits.ENV_FILE_BYTES >> 20} MB")
        return raw.decode(json.detect_encoding(raw)).replace("\r\n", "\n")
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8. Save it with that encoding") from None
