"""The tool `past_runs`: what this agent did before, and how it turned out."""

from collections.abc import Mapping, Sequence

from standwatch.fields import Config
from standwatch.llm.text import cut
from standwatch.model import Json, RunStatus
from standwatch.plugin import Tool, Tools

_PARAMETERS = {
    "type": "object",
    "properties": {
        "limit": {"type": "integer", "minimum": 1, "maximum": 50, "default": 10},
        "status": {"type": "string", "enum": [status.value for status in RunStatus]},
    },
    "additionalProperties": False,
}
_ACTION_KEYS = ("name", "rule", "target", "summary", "state", "reason")


class PastRuns(Tools[Config]):
    """Lets the model read the agent's earlier runs."""

    async def tools(self) -> Sequence[Tool]:
        description = "This agent's runs, newest first, with each action's outcome."
        return [Tool("past_runs", description, _PARAMETERS, self._list)]

    async def _list(self, arguments: Mapping[str, Json]) -> Json:
        runs = await self.context.past_runs(int(arguments.get("limit", 10)), arguments.get("status"))
        return {"runs": [_brief(run) for run in runs]}


def _brief(run: Json) -> Json:
    """Without its tool calls, which would nest every earlier result in this one."""
    brief = {key: run.get(key) for key in ("id", "ts", "status", "result")}
    brief["actions"] = [{key: action.get(key) for key in _ACTION_KEYS} for action in run.get("actions", ())]
    if run.get("report"):
        brief["report"] = cut(run["report"]["text"], 500)
    return brief
