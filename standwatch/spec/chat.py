"""The `chat` block of the agentspec."""

from typing import Literal, Self

from pydantic import Field, model_validator

from standwatch.fields import Config

USER = "user"


class Member(Config):
    name: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")
    """Shown beside what it says."""
    instructions: str = ""
    """Added to `decide.llm.instructions`."""
    description: str = ""
    """What the selector and the other members know about it. Default: its instructions."""


class Team(Config):
    members: list[Member] = Field(min_length=2, max_length=20)
    order: Literal["round_robin", "selector"] = "round_robin"
    """`round_robin` goes down the list. With `selector` the model picks each speaker, and when to stop."""
    max_turns: int | None = Field(default=None, ge=1, le=100)
    """Times that a member speaks for one message. Default: one for each member, or two with `selector`."""

    @property
    def turns(self) -> int:
        return self.max_turns or len(self.members) * (2 if self.order == "selector" else 1)

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        taken = {USER}
        for member in self.members:
            if member.name.lower() in taken:
                raise ValueError(f'the name "{member.name}" is taken, by another member or by the user')
            taken.add(member.name.lower())
        return self


class Chat(Config):
    team: Team | None = None
    """Several named speakers in place of one. They share the model, its tools and its budget."""
    questions: bool = True
    """Offer the tool `ask_user`."""
    history_chars: int = Field(default=24_000, ge=0)
    """How much of the earlier conversation the model gets, newest first."""
    remember: bool = True
    """Keep each exchange as a memory of its user's alone, and offer the tool `search_chats`."""
