"""Metrics and log lines for a model's requests, tokens and tool calls."""

import structlog
from prometheus_client import Counter, Histogram

from standwatch.llm.budget import Budget
from standwatch.llm.tools.workbench import Call

_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
TOOL_CALLS = Counter("standwatch_tool_calls", "A model's tool calls.", ["agent", "tool", "outcome"])
TOOL_TIME = Histogram(
    "standwatch_tool_duration_seconds", "Time in a tool.", ["agent", "tool"], buckets=_SECONDS
)
REQUESTS = Counter("standwatch_model_requests", "Requests to the model, retries included.", ["agent"])
TOKENS = Counter("standwatch_model_tokens", "Tokens to and from the model.", ["agent", "direction"])
EXHAUSTED = Counter("standwatch_model_budget_exhausted", "Times that a limit stopped it.", ["agent", "limit"])

log = structlog.get_logger()


def count_call(agent: str, run_id: str | None, call: Call) -> None:
    tool = call.name if call.offered else "(unknown)"  # a model can make up any number of names
    TOOL_CALLS.labels(agent, tool, call.status).inc()
    if call.status in ("ok", "error"):
        TOOL_TIME.labels(agent, tool).observe(call.seconds)
    fields = {
        "agent": agent,
        "run_id": run_id,
        "tool": call.name,
        "status": call.status,
        "duration": call.seconds,
    }
    if call.status in ("ok", "proposed"):
        log.info("tool", **fields)
    else:
        log.warning("tool", **fields, reason=call.result[:300])


def count_budget(agent: str, run_id: str | None, budget: Budget) -> None:
    """Once for each budget, when the model has finished."""
    REQUESTS.labels(agent).inc(budget.api_calls)
    TOKENS.labels(agent, "input").inc(budget.input_tokens)
    TOKENS.labels(agent, "output").inc(budget.output_tokens)
    if budget.exhausted:
        EXHAUSTED.labels(agent, budget.exhausted).inc()
    used = {
        "api_calls": budget.api_calls,
        "tokens": budget.tokens,
        "budget_exhausted": bool(budget.exhausted),
    }
    log.info("model", agent=agent, run_id=run_id, **used)
