"""The action `command`: a program and its arguments, without a shell."""

import asyncio
import contextlib
import os
import re
import shlex
import signal
import subprocess
from collections.abc import Mapping
from typing import Annotated, cast

from pydantic import BeforeValidator, Field

from standwatch.fields import Config, Mark, SpecPath, is_true
from standwatch.model import Json, Plan, Receipt
from standwatch.plugin import Action, Permanent
from standwatch.spec import limits, secrets
from standwatch.spec.jsonvalues import as_text, clean

_OUR_SECRETS = re.compile(
    r"STANDWATCH_.*(TOKEN|SECRET).*|PREFECT_.*(AUTH|KEY|DATABASE|PASSWORD).*"
    r"|(DATABASE|REDIS)_URL|(OPENAI|ANTHROPIC|ALPACA|APCA)_.*(KEY|TOKEN|SECRET).*"
)
_LAST_WORDS = 0.5  # seconds that output may follow the exit, since a daemon can hold the pipes open

# A missing value is refused: as the word "null", the program would act on it.
Word = Annotated[str, BeforeValidator(lambda value: None if value is None else as_text(value))]
Argv = Annotated[list[Word], Field(min_length=1), Mark.ARGV]


class CommandConfig(Config):
    argv: Argv
    """The program and its arguments. An expression's result is one argument; put `--` before it if the
    program takes options. The program cannot come from an expression."""
    undo: Argv | None = None
    """The command that takes this one back, for `verify.rollback` and a runbook's `undo`."""
    lookup: Argv | None = None
    """A command that only reads, and tells whether the change landed after a time-out or a crash. Exit 0 means
    that it did, and 1 that it did not. Any other tells nothing, so its own errors must not exit with 1."""
    undo_lookup: Argv | None = None
    """The same, for `undo`."""
    stdin: Word = ""
    """Text for the program's standard input."""
    env: Annotated[dict[str, Word], Mark.SECRET] = Field(default_factory=dict)
    """Further environment variables. Their values are treated as secrets."""
    cwd: SpecPath | None = None
    """The folder to run in. Left out, the spec's."""
    idempotent: Annotated[bool, Mark.FIXED] = False
    """True if running it twice does no harm. It is then run again after a time-out or a crash."""
    read_only: Annotated[bool, Mark.FIXED] = False
    """True if it changes nothing. Halt, freeze and budgets then pass it, and a runbook runs it without asking."""


class _Running(asyncio.SubprocessProtocol):
    """Keeps the end of each output, which is where a program says what went wrong."""

    def __init__(self) -> None:
        self.output = {1: bytearray(), 2: bytearray()}
        self.cut: set[int] = set()
        self.exited, self.closed = asyncio.Event(), asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.output[fd] += data
        if len(self.output[fd]) > limits.OUTPUT_BYTES:
            del self.output[fd][: -limits.OUTPUT_BYTES]
            self.cut.add(fd)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport.close()
        self.closed.set()

    def text(self, fd: int) -> str:
        text = secrets.mask(str(clean(self.output[fd].decode(errors="replace"))))
        # The cut may have gone through a secret, whose rest would not be recognised.
        return f"…{text[512:]}" if fd in self.cut else text


class Command(Action[CommandConfig]):
    """Runs a program. A non-zero exit is `failed`. A time-out kills it and its children, and is `unknown`.

    It inherits the environment, less Standwatch's own secrets and any that the spec uses: pass what it
    needs in `env`. `STANDWATCH_IDEMPOTENCY_KEY` is the same on every try, and `lookup` gets it too.

    A change that `lookup` does not find once the action's `timeout` has passed is run again. A program outlives
    a Standwatch that is killed, so one that has a `lookup` must end within `timeout` by itself.
    """

    @classmethod
    def changes_with(cls, keys: Mapping[str, Json]) -> bool:
        return not is_true(keys.get("read_only", False))

    @classmethod
    def may_undo_with(cls, keys: Mapping[str, Json]) -> bool:
        return bool(keys.get("undo"))

    @property
    def idempotent(self) -> bool:
        return self.config.idempotent or self.config.read_only

    @property
    def lands_within(self) -> float:
        return self.context.timeout if self.config.lookup or self.config.undo_lookup else 0

    async def plan(self) -> Plan:
        config = self.config
        shown = {"argv": config.argv} | ({"stdin": config.stdin} if config.stdin else {})
        return Plan(
            summary=f"run {shlex.join(secrets.mask(config.argv))}",
            after=shown,
            change=shown,
            undo={"undo": True, "argv": config.undo} if config.undo else None,
        )

    async def apply(self, change: Json, key: str) -> Receipt:
        # A stored change has its secrets masked, so it only tells which command is meant.
        argv, stdin = self.config.argv, self.config.stdin
        if self.config.undo and change.get("undo"):
            argv, stdin, key = self.config.undo, "", f"{key}-undo"
        code, running = await self._run(argv, stdin, key)
        stdout, stderr = running.text(1), running.text(2)
        if code:
            ending = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
            said = (stderr.strip() or stdout.strip())[-1000:]
            raise Permanent(f"{argv[0]} {ending}" + (f": {said}" if said else ""))
        return Receipt(
            f"{argv[0]} exited with 0",
            {"stdout": stdout, "stderr": stderr},
            stdout.rstrip("\r\n"),
            1 in running.cut,
        )

    async def lookup(self, change: Json, key: str) -> bool | None:
        argv = self.config.lookup
        if change.get("undo"):
            argv, key = self.config.undo_lookup, f"{key}-undo"
        if not argv:
            return None
        try:
            code, _ = await self._run(argv, "", key)
        except Permanent:
            return None
        return code == 0 if code in (0, 1) else None

    async def _run(self, argv: list[str], stdin: str, key: str) -> tuple[int | None, _Running]:
        transport, running = await self._start(argv, key)
        try:
            pipe = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
            if not pipe.is_closing():
                pipe.write(stdin.encode())
                pipe.close()
            await running.exited.wait()
        except BaseException:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(transport.get_pid(), signal.SIGKILL)
            raise
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(running.closed.wait(), _LAST_WORDS)
        return transport.get_returncode(), running

    async def _start(self, argv: list[str], key: str) -> tuple[asyncio.SubprocessTransport, _Running]:
        try:
            return await asyncio.get_running_loop().subprocess_exec(
                _Running,
                *argv,
                stdin=subprocess.PIPE,
                cwd=self.config.cwd or self.context.folder,
                env=_inherited() | self.config.env | {"STANDWATCH_IDEMPOTENCY_KEY": key},
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise Permanent(f"{argv[0]} cannot be started: {error}") from None


def _inherited() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in ("PATH", "HOME") or not (_OUR_SECRETS.fullmatch(name) or secrets.mask(value) != value)
    }
