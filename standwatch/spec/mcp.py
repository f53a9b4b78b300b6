"""The `mcp` block of the agentspec: what outside agents may propose."""

from typing import Annotated

from pydantic import Field

from standwatch.fields import Config, Duration
from standwatch.spec.blocks import OneOrMany, Period

OWN_TOOLS = ("status", "incidents", "incident")
"""No action that is offered can have one of these names."""
OWN_ARGUMENTS = ("agent", "incident", "alert", "request_id")
"""Nor can its `params`. One that is called `reason` is simply given the proposer's."""


class Rate(Config):
    max: int = Field(20, ge=1, le=1000)
    per: Period = 3600
    """A rolling duration."""


class Mcp(Config):
    may_propose: Annotated[list[str], OneOrMany] = Field(default_factory=list)
    """The actions and runbooks that a proposer is offered. With none, it can only read incidents."""
    cooldown: Duration = 300
    """Between proposals of one action for one target."""
    rate: Rate = Rate()
    """How many proposals each proposer may make to this agent, blocked ones included."""
