"""An agent's trading accounts, and the import of positions. `markets` is an extra, so it is imported late."""

import asyncio
import dataclasses
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Request
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from standwatch.api.grants import served, spec_of
from standwatch.api.permissions import needs
from standwatch.api.requests import AgentName, body_as, caller_of, documented, service_of
from standwatch.model import Json
from standwatch.plugin import Context, Permanent, PluginError, describe
from standwatch.spec import secrets
from standwatch.spec.spec import Spec
from standwatch.store import runs
from standwatch.store.state import StoredState
from standwatch.store.transaction import Tx

if TYPE_CHECKING:
    from standwatch.markets.brokers.desk import AccountConfig

router = APIRouter(tags=["Portfolio"])
_REPORT_WITHIN = 7 * 86400


class File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(max_length=200)
    content: Base64Bytes = Field(max_length=2 * 1024 * 1024)


class Positions(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    files: list[File] = Field(min_length=1, max_length=10)
    """A broker's CSV exports, which are added up."""
    account: str | None = None
    """Needed if the agent has several."""
    cash: Annotated[Decimal, Field(ge=0, le=10**15)] | None = None
    symbols: dict[str, str] = Field(default_factory=dict)
    """What a file calls a security, such as its ISIN, and the feed's symbol for it."""
    decimal: Literal[".", ","] | None = None
    replace: bool = False
    """Lets it change or remove positions that the account has."""
    dry_run: bool = False


@router.get("/agent/portfolio")
@needs("read")
async def portfolio(request: Request, agent: AgentName = None) -> dict[str, Any]:
    """Each account's cash, positions, orders and equity by day, and the model's latest report.

    An account that cannot be read has only its `name` and an `error`.
    """
    spec, engine = _spec(request, agent), service_of(request).engine
    context = engine.context(spec, "portfolio")
    accounts = await asyncio.gather(*(_statement(each, context) for each in _accounts(spec).values()))
    run = await engine.store.read(lambda tx: runs.last_report(tx, spec.name, tx.now - _REPORT_WITHIN))
    report = run and run.report and {"run_id": run.id, "at": run.created, "text": run.report["text"]}
    return {"agent": spec.name, "accounts": secrets.mask(accounts), "report": report}


@router.put("/agent/portfolio/positions", openapi_extra=documented(Positions, required=True))
@needs("control")
async def import_positions(request: Request, agent: AgentName = None) -> dict[str, Any]:
    """Make a paper account hold what the files list. 409 if that changes a position, unless `replace` is set."""
    spec, engine = _spec(request, agent), service_of(request).engine
    asked = await body_as(request, Positions)
    config, names = _choose(spec, asked.account), ", ".join(each.name for each in asked.files)
    from standwatch.markets.holdings.importing import Import, WouldReplace
    from standwatch.markets.holdings.reading import read_export

    if len({each.content for each in asked.files}) < len(asked.files):
        raise HTTPException(422, "two of the files are the same, and would be counted twice")

    def audit(tx: Tx) -> None:
        about = {"subject": config.account_name, "reason": f"from {names}", "diff": "\n".join(work.changes)}
        tx.audit(caller_of(request).name, "positions_imported", agent=spec.name, **about)

    audited = StoredState(engine.store, None if config.shared else spec.name, audit)
    context = engine.context(spec, "portfolio")
    context = dataclasses.replace(context, **{"shared_state" if config.shared else "state": audited})  # type: ignore[arg-type]
    files, renamed = (
        [(f.name, f.content) for f in asked.files],
        {k.upper(): v for k, v in asked.symbols.items()},
    )
    try:
        export = await asyncio.to_thread(read_export, files, renamed, asked.decimal)
        work = Import(export, asked.cash, asked.replace, asked.dry_run)
        await work.into(config, context)
    except PluginError as error:
        status = 409 if isinstance(error, WouldReplace) else 422 if isinstance(error, Permanent) else 503
        raise HTTPException(status, describe(error)) from None
    told = {"positions": work.positions, "changes": work.changes, "notes": work.notes}
    return {"account": config.account_name, **told}


def _spec(request: Request, agent: str | None) -> Spec:
    """`agent` may also be left out where only one has an account."""
    trading = [name for name, spec in served(request).items() if spec.account_blocks]
    spec = spec_of(request, trading[0] if agent is None and len(trading) == 1 else agent)
    if not spec.account_blocks:
        raise HTTPException(
            404, f'the agent "{spec.name}" has no account: no source portfolio, and no broker action'
        )
    return spec


def _accounts(spec: Spec) -> "dict[str, AccountConfig]":
    from standwatch.markets.statement import accounts_of

    return accounts_of(spec)


def _choose(spec: Spec, name: str | None) -> "AccountConfig":
    accounts = _accounts(spec)
    found = [each for shown, each in accounts.items() if name in (None, shown, each.account)]
    if len(found) != 1:
        raise HTTPException(422, f"choose an account of {spec.name}: {', '.join(accounts)}")
    return found[0]


async def _statement(config: "AccountConfig", context: Context) -> dict[str, Json]:
    from standwatch.markets.statement import statement

    try:
        async with asyncio.timeout(context.timeout):
            return {"name": config.account_name, "error": None, **await statement(config, context)}
    except (PluginError, TimeoutError) as error:
        return {"name": config.account_name, "error": describe(error)}
