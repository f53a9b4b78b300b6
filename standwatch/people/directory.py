"""Finds the caller that a token, a sign-in or a chat account stands for."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from standwatch.people import access_file
from standwatch.people.access import (
    EVERYONE,
    Caller,
    Grant,
    account_hash,
    fingerprint,
    parse_tokens,
    proposers_namesake,
)
from standwatch.people.access_file import AccessFile
from standwatch.spec.faults import Faults, SpecError, StartupError


class Directory:
    """`STANDWATCH_TOKENS` and the access file, as they were when it was made. A reload makes a new one."""

    def __init__(self, tokens: str = "", path: Path | None = None) -> None:
        listed = parse_tokens(tokens)
        self.path = path
        self.file, self.places = access_file.load(path, taken=listed) if path else (AccessFile(), Faults(""))
        self.tokens = listed | {
            fingerprint(person.token): self._token_holder(name)
            for name, person in self.file.people.items()
            if person.token
        }
        """Callers by the fingerprint of their token."""
        self.is_open = not (path or self.tokens)
        """Nobody is asked who they are, so only loopback is served."""
        if twin := proposers_namesake([*listed.values(), *map(self.person, self.file.people)]):
            told = (
                f'"{twin.name}" is a proposer\'s name, and also has the role {twin.role}. Give each their own'
            )
            if path is None:
                raise StartupError(f"STANDWATCH_TOKENS: {told}")
            raise SpecError([self.places.at(("people", twin.name), told, at_key=True)])

    @property
    def approvers_of_all(self) -> list[str]:
        """The fingerprints of the tokens that may approve for every agent."""
        return [key for key, caller in self.tokens.items() if caller.may_for_all("control")]

    def by_token(self, token: str) -> Caller | None:
        return self.tokens.get(fingerprint(token))

    def by_account(self, channel: str, account: str) -> Caller | None:
        people = self.file.people.items()
        return next((self.person(name) for name, each in people if each.account(channel) == account), None)

    def person(self, name: str, groups: Iterable[str] = (), signed_in_as: str = "") -> Caller:
        """`groups` are those that the provider gave. The file may add to them."""
        listed = self.file.people.get(name)
        own = frozenset([*groups, *(listed.groups if listed else ())])
        grants = [each for each in self.file.grants if {name, EVERYONE, *own}.intersection(each.to)]
        # A proposer is nothing else, whatever its groups or everyone may do.
        grants = [each for each in grants if each.role == "proposer"] or grants
        accounts = [("oidc", signed_in_as or name)]
        accounts += [*listed.all_accounts.items(), ("token", listed.token or "")] if listed else []
        hashes = frozenset(account_hash(kind, each) for kind, each in accounts if each)
        return Caller(name, tuple(Grant(each.role, tuple(each.agents)) for each in grants), True, own, hashes)

    def _token_holder(self, name: str) -> Caller:
        """A sender's token is kept in URLs and in other services, so a grant to everyone must not let it read."""
        caller = self.person(name)
        own = {each.role for each in self.file.grants if {name, *caller.groups}.intersection(each.to)}
        if own != {"sender"}:
            return caller
        return replace(caller, grants=tuple(each for each in caller.grants if each.role == "sender"))
