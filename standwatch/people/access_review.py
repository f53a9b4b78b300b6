"""What a person should know of an access file that loads: likely mistakes, and what an edit changed."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

from standwatch.model import Terms
from standwatch.people.access import EVERYONE
from standwatch.people.access_file import AccessFile, GrantEntry, Person
from standwatch.people.directory import Directory
from standwatch.spec.annotations import Place
from standwatch.spec.spec import Spec


def warnings(directory: Directory, agents: Collection[str]) -> list[str]:
    """Each with its line. `agents` are all that the database knows of."""
    places = directory.places
    found = (places.at(place, text, at_key=True) for place, text in _doubts(directory, agents))
    return [str(each) for each in sorted(found) if not places.is_accepted(each)]


def _doubts(directory: Directory, agents: Collection[str]) -> Iterator[tuple[Place, str]]:
    file = directory.file
    if not (file.people or file.oidc):
        yield (), "nobody is in this file, so it lets nobody in"
    for name, person in file.people.items():
        if person.token and len(person.token) < 8:
            yield (
                ("people", name, "token"),
                f"the token of {name} is easy to guess. Make one with: openssl rand -hex 24",
            )
        if not (person.token or person.all_accounts or file.oidc):
            yield (
                ("people", name),
                f"{name} has no token and no account, and there is no oidc to sign in with",
            )
        elif not (directory.person(name).grants or file.oidc):
            yield ("people", name), f"no grant covers {name}"
        roles = {each.role for each in file.grants if {name, *person.groups}.intersection(each.to)}
        if "proposer" in roles and (others := " or ".join(sorted(roles - {"proposer"}))):
            yield ("people", name), f"{name} is a proposer, so no grant as {others} counts for it"
    known = {*file.people, *file.groups, EVERYONE}
    for index, grant in enumerate(file.grants):
        for name in sorted(set(grant.to) - known):
            if (hint := _hint(name, known)) or not file.oidc:  # a provider has names of its own
                yield ("grants", index, "to"), f'no person or group here is called "{name}".{hint}'
        for pattern in grant.agents:
            if pattern != "*" and not any(fnmatchcase(agent, pattern) for agent in agents):
                yield ("grants", index, "agents"), f'"{pattern}" matches no agent.{_hint(pattern, agents)}'


def unmet_terms(directory: Directory, served: Iterable[Spec]) -> list[str]:
    """Where too few people could approve. A provider has names of its own, so with one this cannot be known."""
    people = {name: directory.person(name) for name in directory.file.people}
    callers = [*people.values(), *(each for each in directory.tokens.values() if each.name not in people)]
    found = []
    for spec in () if directory.file.oidc else served:
        for action in (each for each in spec.actions.values() if each.terms != Terms()):
            terms = action.terms
            able = {c.name for c in callers if c.may("control", spec.name) and terms.admit(c.name, c.groups)}
            if len(able) < max(terms.people, spec.safety.approvers):
                known = {*directory.file.groups, *(each.name for each in callers)}
                hints = "".join(_hint(name, known) for name in terms.by if name not in known)
                told = f"it can never be approved: {len(able)} of the known approvers would count.{hints}"
                found.append(str(spec.file.at(("act", "actions", action.name, "approval"), told)))
    return found


def lack_of_proposers(directory: Directory, served: Iterable[Spec]) -> list[str]:
    told = "nobody can use this, since no token has the role proposer for this agent"
    return [
        str(spec.file.at(("mcp",), told, at_key=True))
        for spec in served
        if spec.document.mcp and not any(each.may("propose", spec.name) for each in directory.tokens.values())
    ]


def _hint(word: str, choices: Collection[str]) -> str:
    close = difflib.get_close_matches(word.lower(), sorted(choices), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""


def changes(old: AccessFile, new: AccessFile) -> list[str]:
    """A line for each, with no secret in it."""
    lines = [f"removed {name}" for name in old.people if name not in new.people]
    for name, person in new.people.items():
        edits = ", ".join(_edits(old.people.get(name, Person()), person))
        if name not in old.people:
            lines.append(f"added {name}: {edits}" if edits else f"added {name}")
        elif edits:
            lines.append(f"changed {name}: {edits}")
    before, after = ([*map(_in_words, each.grants)] for each in (old, new))
    lines += [f"removed the grant {each}" for each in before if each not in after]
    lines += [f"added the grant {each}" for each in after if each not in before]
    if old.oidc != new.oidc:
        lines.append(f"{_verb(old.oidc, new.oidc)} oidc" + (f": {new.oidc.issuer}" if new.oidc else ""))
    return lines


def _edits(old: Person, new: Person) -> Iterator[str]:
    if old.token != new.token:
        yield f"token {_verb(old.token, new.token)}"
    yield from (f"left {group}" for group in old.groups if group not in new.groups)
    yield from (f"joined {group}" for group in new.groups if group not in old.groups)
    for channel in old.all_accounts | new.all_accounts:
        if (account := new.account(channel)) != old.account(channel):
            yield f"{channel} account {account or 'removed'}"


def _verb(old: object, new: object) -> str:
    return "removed" if new is None else "added" if old is None else "changed"


def _in_words(grant: GrantEntry) -> str:
    agents = "every agent" if "*" in grant.agents else ", ".join(sorted(grant.agents))
    return f"{grant.role} of {agents} to {', '.join(sorted(grant.to))}"
