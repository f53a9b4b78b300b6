"""Gets the pinned package. A registry's signatures cannot be verified, so the digest is all that counts."""

import hashlib
import json
from pathlib import Path
from urllib.parse import quote

from standwatch.adapters.http.client import Http
from standwatch.adapters.wpk.config import PackageConfig
from standwatch.adapters.wpk.package import Package, parse
from standwatch.plugin import Context, Permanent
from standwatch.spec import limits


async def fetch(config: PackageConfig, context: Context) -> Package:
    if config.file:
        return from_file(config.file, config.sha256)
    return _checked(await _kept_or_downloaded(config, context), config.sha256, str(config.package))


def from_file(path: Path, sha256: str) -> Package:
    return _checked(_read(path), sha256, str(path))


def _checked(content: bytes, sha256: str, origin: str) -> Package:
    if (actual := _digest(content)) != sha256:
        raise Permanent(f"{origin} has the SHA-256 {actual}, not the pinned {sha256}")
    try:
        return parse(content.decode("utf-8-sig"), origin)
    except UnicodeDecodeError:
        raise Permanent(f"{origin} is not UTF-8") from None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limits.SPEC_BYTES + 1)
    except OSError as error:
        raise Permanent(f"{path} cannot be read: {error.strerror}") from None
    if len(content) > limits.SPEC_BYTES:
        raise Permanent(f"{path} is larger than {limits.SPEC_BYTES >> 20} MiB")
    return content


async def _kept_or_downloaded(config: PackageConfig, context: Context) -> bytes:
    """What a digest pins never changes, so the registry is needed once."""
    key = f"wpk:{config.package}:{config.sha256}"
    if kept := await context.state.get(key):
        return bytes.fromhex(kept)
    content = await _download(config, context)
    if _digest(content) == config.sha256:
        await context.state.update(key, lambda _: content.hex())  # as text, masking could alter it
    return content


async def _download(config: PackageConfig, context: Context) -> bytes:
    url = f"{str(config.registry).rstrip('/')}/workflows/{quote(str(config.package), safe='')}"
    reply = await Http(config, context).read(url)
    body = reply.json()
    content = body.get("wpk_content") if isinstance(body, dict) else None
    if isinstance(content, dict):  # the registry has parsed the file, so its bytes are lost
        content = json.dumps(content, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    if not isinstance(content, str):
        raise Permanent(f"{reply.request} answered without wpk_content")
    return content.encode()
