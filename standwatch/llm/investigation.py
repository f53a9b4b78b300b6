"""One investigation: an AssistantAgent reads, calls tools and reports, within its budget and its time."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import TextMessage, ThoughtEvent, ToolCallRequestEvent
from autogen_core import CancellationToken

from standwatch.fields import format_duration
from standwatch.llm.budget import BudgetExhausted
from standwatch.llm.client import ModelClient
from standwatch.llm.prompt import system_message
from standwatch.llm.text import clean, cut
from standwatch.llm.tools.workbench import GuardedWorkbench
from standwatch.plugin import PluginError
from standwatch.spec.llm import Llm

_CUT_OFF = {
    "length": "This report was cut off at a limit on its length.",
    "content_filter": "The provider's content filter stopped this report.",
}


@dataclass(frozen=True, slots=True)
class Findings:
    text: str
    error: str | None = None
    """Why the model failed. A budget that ran out is not a failure."""
    reported: bool = False
    seen: str = ""
    """What the model had of the task when it first replied."""
    cut_off: str | None = None
    """The sentence at the end of `text` that says why it stops early."""


async def investigate(
    llm: Llm,
    client: ModelClient,
    workbench: GuardedWorkbench,
    task: str,
    on_analysis: Callable[[str], Awaitable[None]],
) -> Findings:
    agent = AssistantAgent(
        "agent",
        client,
        workbench=workbench,
        system_message=system_message(llm),
        max_tool_iterations=llm.budget.max_api_calls + 1,  # no limit of its own, so that the budget stops it
    )
    token, deadline = CancellationToken(), asyncio.timeout(llm.timeout)
    said: list[str] = []
    report = error = ending = None
    seen = ""
    try:
        async with deadline:
            async for event in agent.run_stream(
                task=task, cancellation_token=token, output_task_messages=False
            ):
                seen = seen or cut(task, client.longest)
                if isinstance(event, TextMessage):
                    ending = _CUT_OFF.get(client.result.finish_reason)
                if isinstance(event, ToolCallRequestEvent):
                    await workbench.notice(event.content)
                elif isinstance(event, ThoughtEvent | TextMessage) and event.content.strip():
                    said.append(clean(event.content).strip())
                    await on_analysis(said[-1])
                    if isinstance(event, TextMessage):
                        report = said[-1]
    except BudgetExhausted:
        pass
    except PluginError as failure:
        error = clean(str(failure))
    except TimeoutError:
        if not deadline.expired():
            raise
        error = f"the model did not finish in {format_duration(llm.timeout)}"
    finally:
        token.cancel()  # AutoGen runs tools in a task that would outlive this one
    text = report or "\n".join([_why_unfinished(client, error), *said, *_completed(workbench)])
    return Findings(f"{text}\n\n{ending}" if ending else text, error, bool(report), seen, ending)


def _why_unfinished(client: ModelClient, error: str | None) -> str:
    if error:
        return f"Stopped: {error}"
    if client.budget.exhausted:
        return f"Stopped: the budget ({client.budget.exhausted}) is used up."
    return "The model wrote no report."


def _completed(workbench: GuardedWorkbench) -> list[str]:
    done = ", ".join(f"{call.name} ({call.status})" for call in workbench.calls)
    return [f"Completed: {done}."] if done else []
