"""The file that `STANDWATCH_ACCESS` names: who is known, and what each may do."""

import os
import re
import ssl
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, field_validator, model_validator

from standwatch import plugin
from standwatch.fields import Config, Duration, HttpUrl, Secret, SpecPath
from standwatch.people.access import EVERYONE, Role, account_hash, fingerprint, is_loopback, is_reserved
from standwatch.spec import secrets, variables, yaml_file
from standwatch.spec.annotations import spelled_out
from standwatch.spec.blocks import OneOrMany
from standwatch.spec.faults import Faults, SpecError, suggest

# A fault may quote a line or a key, and in a broken file that can be a secret which nothing has registered.
_QUOTED_LINE = re.compile(r"`((?:- )?[\w-]+:)?.*`")
_QUOTED_KEY = re.compile(r'(?<=unknown key ")(?![a-zA-Z_]{1,15}")(\w{1,15}[:= ])?.*?(?="\.( Did| Exp|$))')


def _filled(value: Any) -> Any:
    text = value.strip() if isinstance(value, str) else value
    if text in (None, ""):
        raise ValueError("is empty. Give it a value, or remove it. If it names a variable, set that")
    return text


def _one_name(name: str) -> str:
    if "," in name and "=" not in name:  # a directory's groups look like cn=ops,ou=teams
        raise ValueError(f"write several as a list: [{name}]")
    return EVERYONE if name.lower() == EVERYONE else name


def _pattern(pattern: str) -> str:
    if pattern.startswith(("!", "-")):
        raise ValueError(f'"{pattern}" excludes nothing: a grant only adds. List the agents that it covers')
    if re.search(r"[?\[\]^$|+(){}\\]", pattern):
        raise ValueError(f'"{pattern}" is not the name of an agent. The only wildcard is *')
    return re.sub(r"\*+", "*", pattern)


def _token(token: str) -> str:
    if re.fullmatch(r"\$[A-Z_][A-Z0-9_]*|\$\{.*\}", token):
        raise ValueError('this would be the token itself. Write a variable as "${NAME}"')
    if not re.fullmatch(r"[!-~]+", token):
        raise ValueError("a token holds no spaces, and only ASCII")
    return token


def _member_id(account: str) -> str:
    if not re.fullmatch(r"[UW][A-Z0-9_]+", account):
        raise ValueError('must be a member id, like U0123456789. Slack\'s profile has "Copy member ID"')
    return account


_Filled = BeforeValidator(_filled)
_Name = Annotated[str, _Filled, AfterValidator(_one_name)]
Names = Annotated[list[_Name], OneOrMany]


class _Section(Config):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        """What is left when every line under a key is commented out. A blank `agents` must not mean all."""
        if not isinstance(data, dict):
            return {} if data is None else data
        may_be_blank = ("people", "grants", "groups", "accounts", "slack")
        return {key: value for key, value in data.items() if value is not None or key not in may_be_blank}


class Oidc(Config):
    issuer: HttpUrl
    client_id: Annotated[str, _Filled]
    client_secret: Annotated[Secret | None, _Filled] = Field(None, repr=False)
    scopes: Names = Field(["openid", "email", "profile"])
    name_claim: str = Field("email", min_length=1)
    """An `email` must be verified. Any other claim must be one that people cannot choose."""
    groups_claim: str = Field("groups", min_length=1)
    session_lifetime: Duration = Field(8 * 3600, ge=60, le=30 * 86400)
    """Also how long it may take to notice that the provider has removed someone."""
    label: str | None = None
    """What the console's button calls the provider."""
    ca_file: SpecPath | None = None
    timeout: Duration = Field(10, gt=0, le=60)

    @field_validator("issuer")
    @classmethod
    def _has_tls(cls, issuer: str) -> str:
        url = urlsplit(issuer)
        if url.scheme != "https" and not is_loopback(url.hostname or ""):
            raise ValueError("must start with https://, unless the provider is on loopback")
        if url.query or url.fragment or url.username:
            raise ValueError("cannot have a query, a fragment or a user")
        return issuer.removesuffix("/.well-known/openid-configuration")

    @field_validator("scopes")
    @classmethod
    def _one_word_each(cls, scopes: list[str]) -> list[str]:
        return " ".join(scopes).split()

    @field_validator("ca_file")
    @classmethod
    def _holds_certificates(cls, path: Path | None) -> Path | None:
        try:
            if path:
                ssl.create_default_context(cafile=path)
        except OSError as error:
            raise ValueError(f"{path} cannot be read as PEM certificates: {error.strerror}") from None
        return path


class Person(_Section):
    token: Annotated[Annotated[Secret, AfterValidator(_token)] | None, _Filled] = Field(None, repr=False)
    groups: Names = Field(default_factory=list)
    slack: Annotated[Annotated[str, AfterValidator(_member_id)] | None, _Filled] = None
    """The member id, like U0123456789."""
    accounts: dict[str, Annotated[str, _Filled]] = Field(default_factory=dict)
    """The same for other channels, by their type."""

    @property
    def all_accounts(self) -> dict[str, str]:
        return ({"slack": self.slack} if self.slack else {}) | self.accounts

    def account(self, channel: str) -> str | None:
        return self.all_accounts.get(channel)


class GrantEntry(Config):
    to: Annotated[Names, Field(min_length=1)]
    """Groups, people, or `everyone`."""
    role: Annotated[Role, BeforeValidator(lambda role: role.lower() if isinstance(role, str) else role)]
    agents: Annotated[list[Annotated[_Name, AfterValidator(_pattern)]], OneOrMany] = Field(
        ["*"], min_length=1
    )

    @model_validator(mode="after")
    def _not_everyone_proposes(self) -> Self:
        if self.role == "proposer" and EVERYONE in self.to:
            raise ValueError(
                "a proposer has no other role, so this would leave no approver. Name the proposers"
            )
        return self


class AccessFile(_Section):
    oidc: Oidc | None = None
    people: dict[str, Person] = Field(default_factory=dict)
    grants: Annotated[list[GrantEntry], OneOrMany] = Field(default_factory=list)

    @property
    def groups(self) -> set[str]:
        return {group for person in self.people.values() for group in person.groups}


def load(
    path: Path, environment: Mapping[str, str] = os.environ, taken: Collection[str] = ()
) -> tuple[AccessFile, Faults]:
    """The file, and where its parts stand. Raises a SpecError that lists every fault, with its line.

    `taken` has the fingerprints of `STANDWATCH_TOKENS`.
    """
    try:
        return _load(path, environment, taken)
    except SpecError as error:
        raise SpecError(replace(each, message=_unquoted(each.message)) for each in error.faults) from None


def _load(path: Path, environment: Mapping[str, str], taken: Collection[str]) -> tuple[AccessFile, Faults]:
    faults = yaml_file.read(path)
    environment = variables.with_files(faults.data, environment, faults)
    data = spelled_out(
        variables.expand(faults.data, environment, faults, path.parent), AccessFile, faults.spellings
    )
    try:
        found = AccessFile.model_validate(data, context={"folder": path.parent})
    except ValidationError as error:
        faults.add_invalid(error, AccessFile)
    else:
        _check_people(found, faults, taken)
    faults.raise_any()
    for secret in (found.oidc and found.oidc.client_secret, *(each.token for each in found.people.values())):
        secrets.register(secret or "")
    return found, faults


def _check_people(file: AccessFile, faults: Faults, taken: Collection[str]) -> None:
    """Each name, token and account must stand for one person, or the audit trail could not say who acted."""
    tokens, groups = dict.fromkeys(taken, "an entry of STANDWATCH_TOKENS"), file.groups
    accounts = {account_hash("oidc", name): name for name in reversed(file.people) if "@" in name}
    kinds = ["oidc", "slack", *plugin.installed("channel")]
    for name, person in file.people.items():
        place = ("people", name)
        if not name.strip() or not name.isprintable():
            faults.add(place, "a person needs a name, on one line", at_key=True)
        elif is_reserved(name):
            faults.add(place, f'the name "{name}" is reserved. Choose another', at_key=True)
        elif name in groups:
            faults.add(place, f'"{name}" is both a person and a group. Rename one of them', at_key=True)
        if person.token and (first := tokens.setdefault(fingerprint(person.token), name)) != name:
            faults.add((*place, "token"), f"{name} has the same token as {first}. Give each their own")
        for channel, account in person.all_accounts.items():
            key = ("accounts", channel) if channel in person.accounts else (channel,)
            if channel not in kinds:
                faults.add(
                    (*place, *key),
                    f'unknown kind of account "{channel}".{suggest(channel, set(kinds))}',
                    at_key=True,
                )
            elif (first := accounts.setdefault(account_hash(channel, account), name)) != name:
                faults.add((*place, *key), f"{name} has the same {channel} account as {first}")


def _unquoted(message: str) -> str:
    return _QUOTED_KEY.sub(r"\1…", _QUOTED_LINE.sub(r"`\1…`", message))
