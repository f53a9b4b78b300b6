"""The `chat` block of the agentspec."""

from standwatch.fields import Config


class Chat(Config):
    pass
