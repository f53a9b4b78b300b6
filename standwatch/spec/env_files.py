"""Variables that come from files: an env file, or the mounted secret that `VAR_FILE` names."""

import contextlib
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from dotenv.parser import parse_stream
from dotenv.variables import Variable, parse_variables

from standwatch.spec import limits


def read(paths: Sequence[Path], environment: Mapping[str, str]) -> dict[str, str]:
    """What they add to the environment. Raises ValueError, with a sentence that names a file and none of its values."""
    found, given = dict[str, str](), {name: value for name, value in environment.items() if value}
    for path in paths:
        for binding in parse_stream(io.StringIO(_text(path))):
            written = binding.original.string
            where = f"{path}, line {binding.original.line + len(written) - len(written.lstrip(chr(10)))}"
            if binding.error or "\0" in written:
                raise ValueError(f"{where}: write NAME=value, and close any quote")
            if binding.key and binding.value is not None and binding.key not in given:
                literal = written.partition("=")[2].lstrip().startswith("'")
                found[binding.key] = (
                    binding.value if literal else _expanded(binding.value, found | given, where)
                )
    return found


def _expanded(value: str, known: Mapping[str, str], where: str) -> str:
    parts = list(parse_variables(value))
    if any(isinstance(each, Variable) and each.default is None and each.name not in known for each in parts):
        raise ValueError(
            f"{where}: its ${{…}} is not set. For that text itself, put the value in single quotes"
        )
    return "".join(each.resolve(known) for each in parts)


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
