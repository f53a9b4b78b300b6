"""The sessions of people who signed in through the provider. They are in the store, so every process knows them."""

from dataclasses import dataclass

import sqlalchemy as sa

from standwatch.people.access import Caller, fingerprint
from standwatch.people.access_file import Oidc
from standwatch.people.claims import PREFIX, Identity, SignInRefused, folded
from standwatch.people.directory import Directory
from standwatch.store.session_tables import SESSIONS, Session
from standwatch.store.tables import MARKS
from standwatch.store.transaction import Tx

ACCOUNT = "oidc"
"""The key of `people.NAME.accounts` that says who a person is at the provider."""
ATTEMPT_SECONDS = 900
"""How long a person may spend at the provider."""
_MOST_FOR_ONE_PERSON = 20


@dataclass(frozen=True)
class Sessions:
    """Under one version of the access file."""

    directory: Directory
    oidc: Oidc

    def caller(self, session: Session) -> Caller:
        """A group that is named like a person does not get that person's grants."""
        people = self.directory.file.people
        groups = (each for each in session.groups if each not in people and not each.startswith(PREFIX))
        return self.directory.person(self.known_as(session.name), groups, session.name)

    def known_as(self, name: str) -> str:
        """What the access file calls this person, so that their token, chat account and sign-in count as one."""
        file, is_address = self.directory.file, not name.startswith(PREFIX)
        for listed, person in file.people.items():
            account = person.account(ACCOUNT) or ""
            if name in ((folded(account),) if is_address else (account, PREFIX + account)):
                return listed
        tokens = (caller.name for caller in self.directory.tokens.values())
        spellings = (*file.people, *tokens, *(each for grant in file.grants for each in grant.to))
        return next((each for each in spellings if is_address and folded(each) == name), name)

    def find(self, tx: Tx, secret: str) -> Session | None:
        found = tx.first(Session, self._current(tx).where(SESSIONS.c.id == fingerprint(secret)))
        return found if found and found.entry == self._entry(found.name) else None

    def all(self, tx: Tx) -> list[Session]:
        found = tx.all(Session, self._current(tx).order_by(SESSIONS.c.name, SESSIONS.c.created.desc()))
        return [each for each in found if each.entry == self._entry(each.name)]

    def _entry(self, name: str) -> str | None:
        return listed if (listed := self.known_as(name)) in self.directory.file.people else None

    def start(self, tx: Tx, secret: str, who: Identity, attempt: str, replacing: str | None = None) -> None:
        """Raises SignInRefused. `attempt` names this pass through the provider, which gives one session at most."""
        mark = f"sign-in:{attempt}"
        if tx.execute(MARKS.select().where(MARKS.c.mark == mark)).first():
            raise SignInRefused("this sign-in has already been used. Sign in again")
        tx.upsert(MARKS, [{"mark": mark, "until": tx.now + ATTEMPT_SECONDS}])
        session = Session(
            id=fingerprint(secret),
            name=(name := self._lasting_name(tx, who)),
            entry=self._entry(name),
            groups=who.groups,
            settings=_version(self.oidc),
            created=tx.now,
            expires=tx.now + self.oidc.session_lifetime,
        )
        if replacing:
            self.end(tx, replacing)
        own = sa.select(SESSIONS.c.id).where(SESSIONS.c.name == session.name)
        oldest = own.order_by(SESSIONS.c.created.desc()).offset(_MOST_FOR_ONE_PERSON - 1)
        tx.execute(SESSIONS.delete().where(SESSIONS.c.id.in_(oldest)))
        tx.insert(SESSIONS, session)
        tx.audit(self.known_as(session.name), "signed_in", agent=None, subject=who.name)

    def end(self, tx: Tx, secret: str) -> bool:
        if session := self.find(tx, secret):
            tx.execute(SESSIONS.delete().where(SESSIONS.c.id == session.id))
            tx.audit(self.known_as(session.name), "signed_out", agent=None)
        return session is not None

    def end_all_of(self, tx: Tx, person: str, by: str, *, forget: bool) -> int | None:
        """The number ended, or None if nobody of that name has ever signed in."""
        owners = tx.values(self._scope("owner"))
        names = [name for name in owners if person in (name, self.known_as(name)) or folded(person) == name]
        if not names:
            return None
        ended = [each.id for each in self.all(tx) if each.name in names]
        tx.execute(SESSIONS.delete().where(SESSIONS.c.id.in_(ended)))
        for name in names if forget else ():
            tx.put(self._scope("name"), owners[name], None)
            tx.put(self._scope("owner"), name, None)
        reason = f"{len(ended)} ended" + ", and the name is free for another account" * forget
        tx.audit(by, "sessions_ended", agent=None, subject=self.known_as(names[0]), reason=reason)
        return len(ended)

    def _lasting_name(self, tx: Tx, who: Identity) -> str:
        """An account keeps its first name, so that it cannot approve twice, and no other account gets that name."""
        name: str = tx.get(self._scope("name"), who.subject) or who.name
        if name in map(folded, (*who.groups, *self.directory.file.groups)):
            raise SignInRefused(f"{name} is the name of a group, so a person cannot have it")
        if tx.get(self._scope("owner"), name) not in (None, who.subject):
            raise SignInRefused(
                f"the name {name} belongs to another account at the provider. "
                "An administrator can free it with `standwatch sign-out --forget`"
            )
        tx.put(self._scope("name"), who.subject, name)
        tx.put(self._scope("owner"), name, who.subject)
        return name

    def _scope(self, kind: str) -> str:
        """A provider may give each client other ids for the same accounts."""
        return f"sign-in:{kind}:{self.oidc.issuer.rstrip('/')} {self.oidc.client_id} {self.oidc.name_claim}"

    def _current(self, tx: Tx) -> sa.Select[*tuple[object, ...]]:
        return SESSIONS.select().where(
            SESSIONS.c.settings == _version(self.oidc), SESSIONS.c.expires > tx.now
        )


def end_outdated(tx: Tx, oidc: Oidc | None) -> None:
    """Those begun under other settings no longer count. Once deleted, they cannot return with those settings."""
    outdated = SESSIONS.c.settings != (_version(oidc) if oidc else "")
    if ended := tx.execute(SESSIONS.delete().where(outdated, SESSIONS.c.expires > tx.now)).rowcount:
        reason = f"{ended} ended, since `oidc` was {'changed' if oidc else 'removed'}"
        tx.audit("standwatch", "sessions_ended", agent=None, reason=reason)


def _version(oidc: Oidc) -> str:
    return fingerprint(oidc.model_dump_json(exclude={"label", "ca_file", "timeout"}))
