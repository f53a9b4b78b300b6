"""The table of people who are signed in."""

from standwatch.store.tables import Row, json, metadata, text


class Session(Row):
    """Of someone who signed in through the provider."""

    id: str = text(primary_key=True)
    """A hash of the cookie."""
    name: str = text()
    entry: str | None = text()
    """The name of its person in the access file, if they had one. It lasts only while that stays the same."""
    groups: list[str] = json([])
    settings: str = text()
    """A hash of the `oidc` settings that it began under."""
    created: float = 0
    expires: float = 0


class Sessions(Session, table=True):
    __tablename__ = "standwatch_sessions"


SESSIONS = metadata.tables["standwatch_sessions"]
