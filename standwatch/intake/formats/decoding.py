"""From a request's bytes to JSON, however the sender compressed, encoded and laid them out."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Mapping

from bs4 import UnicodeDammit

from standwatch.intake.formats.errors import check_signal_count, too_large
from standwatch.model import Json
from standwatch.plugin import BadSignal
from standwatch.spec import jsonvalues, limits

# Between documents: joined files bring their BOMs, RFC 7464 its separator, and DOS its end-of-file mark.
_GAP = re.compile("[ \t\r\n\ufeff\x1e\x1a]*")
_FORM = re.compile(r"[\w.%-]{1,100}=")
# Only these are used, because some of Python's other codecs take minutes for a large body.
_LEGACY_CHARSET = re.compile(
    r'(?i)charset\s*=\s*"?((?:iso[-_]?8859|latin|windows-125|cp125|s(?:hift.)?jis|euc|gb|big5)[\w-]*)'
)
_OTHER_CHARSET = re.compile(r'(?i)charset\s*=\s*"?((?!utf)[\w-]+)')
_GZIP = b"\x1f\x8b"
_ANY_BYTES = "cp437"  # it decodes anything, so the library never goes on to guess


def inflate(body: bytes, headers: Mapping[str, str]) -> bytes:
    body = _inflate(body, headers, limits.BODY_BYTES)
    if len(body) > limits.BODY_BYTES:
        raise too_large(f"the body is larger than {limits.BODY_BYTES >> 20} MiB")
    return body


def size_at_most(body: bytes, headers: Mapping[str, str]) -> int:
    """The body's size once it is inflated. To be quick, it takes a large compressed one for the largest."""
    if not body.startswith(_GZIP) and "content-encoding" not in headers:
        return len(body)
    small = len(body) <= limits.SMALL_BODY_BYTES
    if small and (size := len(_inflate(body, headers, limits.SMALL_BODY_BYTES))) <= limits.SMALL_BODY_BYTES:
        return size
    return limits.BODY_BYTES


def _inflate(body: bytes, headers: Mapping[str, str], most: int) -> bytes:
    """Stops one byte past `most`."""
    encoding = headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip", "deflate"):
        raise BadSignal(f'Content-Encoding "{encoding[:40]}" is not supported. Use gzip or none', 415)
    try:
        if body.startswith(_GZIP) or (body and encoding.endswith("gzip")):
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(most + 1)
        elif body and encoding == "deflate":
            stream = zlib.decompressobj()
            body = stream.decompress(body, most + 1)
            if not stream.eof and len(body) <= most:
                raise EOFError("it ends too early")
    except (OSError, EOFError, zlib.error) as error:
        raise BadSignal(f"the body is not valid {encoding or 'gzip'}: {error}", 400) from None
    return body


def text(body: bytes, content_type: str) -> str:
    """Unicode comes before the declared charset, since some clients say ISO-8859-1 whatever they send."""
    if not body:  # the library would log that it could not decode it
        return ""
    tried = [json.detect_encoding(body), *_LEGACY_CHARSET.findall(content_type)[:1], _ANY_BYTES]
    read = UnicodeDammit(body, user_encodings=tried)
    if read.original_encoding != _ANY_BYTES:
        return read.unicode_markup or ""
    if declared := _OTHER_CHARSET.search(content_type):
        raise BadSignal(f'the body cannot be read as charset "{declared[1][:40]}". Send UTF-8', 415)
    place = len(body.decode(errors="replace").partition("\ufffd")[0].encode())
    line = body.count(b"\n", 0, place) + 1
    raise BadSignal(
        f"the body is not valid UTF-8: byte 0x{body[place : place + 1].hex()} on line {line}. "
        "Send UTF-8, or name the charset in Content-Type",
        400,
    )


def is_blank(body: str) -> bool:
    return _GAP.fullmatch(body) is not None


def document(body: str) -> Json:
    """One JSON value, or a list if several follow each other. `curl -d @file` drops the line breaks."""
    values, position = [], _skip(body, 0)
    try:
        jsonvalues.check_count(body, limits.BODY_VALUES)
        while position < len(body):
            value, end = jsonvalues.DECODER.raw_decode(body, position)
            values.append(jsonvalues.clean(value))
            position = _skip(body, end)
            check_signal_count(len(values))
    except json.JSONDecodeError as error:
        where = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
        raise BadSignal(
            f"the body is not valid JSON: {where}{_hint(body[: error.pos], body[error.pos :])}", 400
        ) from None
    except jsonvalues.TooMany as error:
        raise too_large(error) from None
    except (RecursionError, jsonvalues.TooDeep):
        raise BadSignal(str(jsonvalues.TooDeep())) from None
    if not values:
        raise BadSignal("the body is empty. Send a JSON object, an array or JSON Lines", 400)
    return values[0] if len(values) == 1 else values


def _skip(body: str, position: int) -> int:
    gap = _GAP.match(body, position)
    return gap.end() if gap else position


def _hint(before: str, rest: str) -> str:
    if _FORM.match(rest):
        return '. It looks like a form; send JSON, as in {"signal": "test"}'
    if rest.startswith(("]", "}")) and before.rstrip().endswith(","):
        return ". Remove the comma before it"
    if rest.startswith(("#", "//", "/*", "```")):
        return ". JSON has no comments or code fences"
    if rest.startswith("'"):
        return ". JSON takes double quotes, and cmd.exe does not remove single ones"
    return ""
