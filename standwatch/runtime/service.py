"""One running Standwatch: its store, its Prefect server, its executor and its agents' standing work."""

import asyncio
import contextlib
import functools
import gc
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Self

import structlog
from prometheus_client import start_http_server

from standwatch.engine import causes, leases
from standwatch.engine.announcements import announce
from standwatch.engine.leader import while_leader
from standwatch.engine.loops import LoopThread, Wakeup, forever
from standwatch.engine.sweep import Sweeper
from standwatch.flows import embedded
from standwatch.flows.embedded import EmbeddedPrefect, FolderInUse, PrefectAddress
from standwatch.flows.heap import return_freed_memory
from standwatch.intake import streams
from standwatch.intake.markers import Markers
from standwatch.people.directory import Directory
from standwatch.people.messages import Messenger
from standwatch.people.presses import Presses
from standwatch.runtime import logs, ports, wiring
from standwatch.runtime.live_access import FOLLOW_EVERY, LiveAccess
from standwatch.runtime.retention import prune_when_due
from standwatch.runtime.settings import Settings
from standwatch.spec import warnings
from standwatch.spec.faults import Fault, SpecError, StartupError
from standwatch.spec.llm import Llm
from standwatch.spec.spec import Spec
from standwatch.store import due, reloads, retention
from standwatch.store.commits import Commit
from standwatch.store.transaction import Tx

if TYPE_CHECKING:
    from standwatch.flows.executor import Executor

log = structlog.get_logger()


class Service:
    executor: "Executor"

    def __init__(
        self,
        specs: Sequence[Spec],
        settings: Settings,
        *,
        host: str = "127.0.0.1",
        prefect_port: int | None = 0,
        public_url: str = "",
        joins: bool = False,
        one_run: bool = False,
        listens: bool = False,
    ) -> None:
        """`joins`: use the Prefect server of a process that already has the state folder.
        `listens`: take the presses of buttons in channels.

        Without a `prefect_port` there must be one to join, or one named by `PREFECT_API_URL`.
        """
        self.settings = settings
        self._access = LiveAccess(settings)
        self._specs, self._one_run = specs, one_run
        self._embedded: EmbeddedPrefect | None = None
        if url := settings.prefect_api_url:
            self.prefect = PrefectAddress(url, url.rstrip("/").removesuffix("/api"), settings.prefect_auth)
        elif prefect_port is None:
            self.prefect = EmbeddedPrefect.running_in(settings.prefect_folder())
        else:
            try:
                self._embedded = EmbeddedPrefect(
                    settings.prefect_folder(),
                    lambda: ports.listen(host, prefect_port, "--prefect-port"),
                    None if self.directory.is_open else self.directory.approvers_of_all,
                    retention=settings.prefect_retention,
                    password=settings.prefect_auth,
                    ui_url=settings.prefect_ui_url,
                )
                self.prefect, admit = self._embedded.address, self._embedded.admit
                self._access.listeners.append(lambda directory: admit(directory.approvers_of_all))
            except FolderInUse:
                if not joins:
                    raise
                self.prefect = EmbeddedPrefect.running_in(settings.prefect_folder())
        self._markers = Markers(settings.state_folder())
        self.engine = wiring.open_engine(
            settings, public_url=public_url, prefect_ui_url=self.prefect.ui_url, markers=self._markers
        )
        self.presses = Presses(self.engine, lambda: self.directory)
        self._listens = listens
        self._standing: dict[str, list[Future[None]]] = {}
        self._cleanup = contextlib.ExitStack()

    @property
    def directory(self) -> Directory:
        """Another one after each reload, so do not keep it."""
        return self._access.directory

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._markers.close)
            cleanup.callback(self.engine.store.close)
            if self.settings.metrics_port and not self._one_run:
                _serve_metrics(self.settings.metrics_host, self.settings.metrics_port, cleanup)
            if self._embedded is not None:
                self._embedded.start()
                cleanup.callback(self._embedded.stop)
            self._start(cleanup)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        with self._cleanup:
            if not self.engine.draining:
                self.drain().result()
            with contextlib.suppress(TimeoutError):
                self.main.submit(self._sweeper.finish()).result(3)
                self.main.submit(self._messenger.finish()).result(3)

    def drain(self) -> Future[None]:
        async def both() -> None:
            rollbacks = asyncio.create_task(self._sweeper.finish())
            await asyncio.gather(
                self.executor.drain(self.settings.drain),
                asyncio.wait([rollbacks], timeout=self.settings.drain),
            )

        return self.main.submit(both())

    async def reload(self, by: str) -> dict[str, list[str]]:
        store, agents = self.engine.store, list(self.engine.agents)
        try:
            changes = await self._reload(by)
        except SpecError as error:
            await store.write(
                Commit.CONTROL, functools.partial(reloads.note, agents=agents, by=by, error=error)
            )
            raise
        await store.write(Commit.CONTROL, lambda tx: reloads.note(tx, agents, by, None))
        return changes

    async def _reload(self, by: str) -> dict[str, list[str]]:
        """The access file comes first, so that one team's broken spec cannot keep a person from being removed."""
        access = await self._access.reload(self.engine, by)
        try:
            return {"changed": await self._reload_specs(by)} | access
        except SpecError as error:
            if access.get("access"):
                error.add_note(f"The access file did take effect: {'; '.join(access['access'])}")
            raise

    async def _reload_specs(self, by: str) -> list[str]:
        """Read the specs again, and name the agents that changed. After a SpecError nothing has."""
        engine = self.engine
        try:
            specs = await asyncio.to_thread(wiring.load_specs, [spec.path for spec in self._specs])
            for old, new in zip(self._specs, specs, strict=True):
                if old.name != new.name:
                    renamed = f'the agent "{old.name}" cannot be renamed while it runs'
                    raise SpecError([Fault(str(new.path), 1, 1, renamed)])
        except SpecError as error:
            reason = str(error)
            log.error("the edited spec was refused; the old one keeps running", error=reason)
            await engine.store.write(
                Commit.CONTROL, lambda tx: tx.audit(by, "reload_refused", agent=None, reason=reason)
            )
            raise
        changed = [spec for spec in specs if spec.written != engine.agents[spec.name].written]
        for spec in changed:
            await self._serve(spec, by)
            self._start_standing_work(spec)
        if self._listens:
            await asyncio.wrap_future(self._channels.submit(self.presses.follow_specs()))
        log.info("specs reloaded", changed=[spec.name for spec in changed])
        return [spec.name for spec in changed]

    async def _serve(self, spec: Spec, by: str = "standwatch") -> None:
        await self.engine.store.write(Commit.UPKEEP, lambda tx: retention.note_guards(tx, spec))
        await self.engine.serve(spec, by=by)
        for warning in await asyncio.to_thread(
            lambda: warnings.failures(spec) + warnings.of(spec) + warnings.about_files(spec)
        ):
            log.warning(str(warning), agent=spec.name)

    def _start(self, cleanup: contextlib.ExitStack) -> None:
        engine = self.engine
        own_server = not self.settings.prefect_api_url
        embedded.configure_client(self.prefect, self.settings.prefect_folder(), own_server=own_server)
        from standwatch.flows import idle_cycles  # Prefect reads its settings as it is imported
        from standwatch.flows.executor import Executor

        if models := [llm for spec in self._specs if (llm := spec.document.decide.llm)]:
            _import_autogen()
        logs.configure(self.settings, "error" if self._one_run else None)
        # The store's threads give up the interpreter at each statement, and wait this long to get it back.
        sys.setswitchinterval(0.001)
        gc.freeze()
        gc.set_threshold(10_000)  # a storm's objects mostly die young, by their reference counts
        threading.Thread(target=return_freed_memory, name="heap", daemon=True).start()
        self.main = LoopThread("executor")
        cleanup.callback(self.main.stop, lambda: engine.clients.close())
        wakeup = Wakeup(self.main.loop)
        engine.store.listeners.append(lambda tx: wakeup.set() if tx.wakes else None)
        for spec in self._specs:
            self.main.submit(self._serve(spec)).result()
        if not self._one_run:
            engine.store.submit(Commit.UPKEEP, lambda tx: reloads.forget(tx, engine.agents)).result()
        self.main.submit(engine.set_aside.count_deaths()).result()
        if engine.store.was_emptied:
            self.main.submit(self._report_empty_state()).result()
        self.main.submit(leases.reclaim_from_the_dead(engine)).result()
        self.executor = Executor(engine, wakeup, work_pool=self.settings.work_pool, one_run=self._one_run)
        if self._embedded is not None:
            self._embedded.on_exit = self.executor.prefect_stopped
        self._sweeper, self._messenger = Sweeper(engine, self._rolls_back_here), Messenger(engine)
        self._jobs = [
            self.main.submit(forever("the executor", self.executor.run)),
            self.main.submit(forever("the sweep", functools.partial(self._start_due, wakeup), 0.2)),
        ]
        if url := self.settings.redis_url:
            self._jobs.append(self.main.submit(announce(engine.store, url)))
        if self.settings.access and not self._one_run:
            self.main.submit(self._access.warn(engine)).result()
            follow = functools.partial(self._access.follow, engine)
            self._jobs.append(self.main.submit(forever("the access file", follow, FOLLOW_EVERY)))
        if not self._one_run:
            prune = functools.partial(prune_when_due, engine.store, self.settings.retention)
            self._jobs.append(self.main.submit(forever("retention", prune)))
            check = functools.partial(causes.check_all, engine)
            self._jobs.append(self.main.submit(forever("the check of causes", check, causes.CHECK_EVERY)))
        if self._embedded is not None and not self._one_run:
            forget = functools.partial(idle_cycles.forget_when_due, engine.store)
            self._jobs.append(self.main.submit(forever("deleting idle cycles' flow runs", forget)))
        if self._listens:  # a press must be acknowledged in time, however busy the executor is
            self._channels = LoopThread("channels")
            cleanup.callback(self._channels.stop, lambda: engine.clients.close())
            # First, since `stop` cancels every task at once, the presses that are being answered included.
            cleanup.callback(lambda: wait([self._channels.submit(self.presses.close())], timeout=6))
            self._channels.submit(self.presses.follow_specs()).result()
        self._background = LoopThread("background")  # users' own code runs here, and may block
        cleanup.callback(self._background.stop, lambda: engine.clients.close())
        for spec in () if self._one_run else self._specs:
            self._start_standing_work(spec)
        for llm in models:
            _import_provider(llm)

    async def _report_empty_state(self) -> None:
        told = (
            f"{self.engine.store.database.url.database} was an empty file, so Standwatch starts with no history, "
            "cooldown, budget or halt. If it held any, stop Standwatch and restore a backup"
        )

        def report(tx: Tx) -> None:
            tx.audit("standwatch", "state_was_empty", agent=None, reason=told)
            for spec in self._specs:
                tx.tell(spec.name, None, "failed", "the state file was empty", f"{told}.")

        log.warning(told)
        await self.engine.store.write(Commit.UPKEEP, report)

    async def _start_due(self, dispatch: Wakeup) -> None:
        found = await self.engine.store.read(due.now)
        if found.runs:
            dispatch.set()
        sweeps = [self._sweeper] * (found.steps or found.incidents) + [self._messenger] * found.messages
        await asyncio.gather(*(each.start_due() for each in sweeps))

    def _rolls_back_here(self) -> bool:
        """With a work pool, changes are its workers' to make, unless Prefect cannot start them."""
        return self.settings.work_pool is None or self.executor.problem not in (None, self.executor.STARTING)

    async def _consume(self, spec: Spec, name: str) -> None:
        context = self.engine.context(spec, name, timeout=spec.sources[name].block.timeout)
        await streams.consume(self.engine.intake, spec, context)

    def _start_standing_work(self, spec: Spec) -> None:
        """Streams and background agents, in place of those of the agent's earlier spec."""
        for job in self._standing.get(spec.name, ()):
            job.cancel()
        names = [name for name in spec.sources if name not in spec.polled]
        jobs = [
            self.main.submit(forever("a stream", functools.partial(self._consume, spec, n))) for n in names
        ]
        if spec.document.agents:
            from standwatch.watchers.serving import run_agents

            run = functools.partial(run_agents, self.engine, spec)
            lead = functools.partial(while_leader, self.engine, f"agents:{spec.name}", run)
            jobs.append(self._background.submit(forever("the background agents", lead, 1)))
        self._standing[spec.name] = jobs


def _import_autogen() -> None:
    """It takes a second, which would otherwise stall the first run or chat."""
    import standwatch.llm.advisor
    import standwatch.memory.serving  # noqa: F401


def _import_provider(llm: Llm) -> None:
    """On a thread: it takes seconds, and only a request to the model has to wait for it."""
    from standwatch.chat.turn import load_model

    load_model(llm)


def _serve_metrics(host: str, port: int, cleanup: contextlib.ExitStack) -> None:
    try:
        server, _ = start_http_server(port, host)
    except OSError as error:
        raise StartupError(
            f"STANDWATCH_METRICS_PORT: cannot listen on {host}:{port}: {error.strerror}"
        ) from None
    cleanup.callback(server.server_close)
    cleanup.callback(server.shutdown)
