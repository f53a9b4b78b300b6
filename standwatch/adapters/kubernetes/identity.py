"""The kubeconfig keys that lightkube drops without a word, although they say who we are or where we connect."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

from standwatch.model import Json
from standwatch.plugin import Permanent

# Each of these is honoured, or changes neither the identity nor the address.
_KNOWN = {
    "cluster": """server certificate-authority certificate-authority-data insecure-skip-tls-verify
        tls-server-name proxy-url disable-compression api-version extensions""",
    "user": """token tokenFile username password exec client-certificate client-certificate-data client-key
        client-key-data as as-uid as-groups as-user-extra extensions""",
    "context": "cluster user namespace extensions",
    "exec": "apiVersion command args env installHint interactiveMode provideClusterInfo",
}
_FOR_PLUGIN = (
    "server",
    "certificate-authority-data",
    "insecure-skip-tls-verify",
    "tls-server-name",
    "proxy-url",
)


@dataclass(frozen=True)
class Entries:
    """The chosen context, its cluster and its user, as they are written."""

    context: Mapping[str, Json] = field(default_factory=dict)
    cluster: Mapping[str, Json] = field(default_factory=dict)
    user: Mapping[str, Json] = field(default_factory=dict)

    def check(self) -> None:
        """An empty value asks for nothing: kubectl has written `as-user-extra: {}` into many files."""
        user = self.user
        entries = {
            "context": self.context,
            "cluster": self.cluster,
            "user": user,
            "exec": user.get("exec") or {},
        }
        for kind, entry in entries.items():
            for key, value in entry.items():
                if value and key not in _KNOWN[kind].split():
                    raise Permanent(f'the {kind} key "{key}" is not supported')
        for key, needed in (
            ("as-uid", "as"),
            ("as-groups", "as"),
            ("as-user-extra", "as"),
            ("username", "password"),
        ):
            if user.get(key) and not user.get(needed):
                raise Permanent(f'the user key "{key}" needs "{needed}"')

    def impersonation(self) -> list[tuple[str, str]]:
        """Headers. A name is repeated for each of its values."""
        user = self.user
        headers = [
            (name, str(user[key]))
            for key, name in (("as", "Impersonate-User"), ("as-uid", "Impersonate-Uid"))
            if user.get(key)
        ]
        headers += [("Impersonate-Group", group) for group in _texts("as-groups", user.get("as-groups"))]
        for key, values in (user.get("as-user-extra") or {}).items():
            name = f"Impersonate-Extra-{quote(key, safe='')}"
            headers += [(name, value) for value in _texts(f"as-user-extra.{key}", values)]
        return headers

    def cluster_for_plugin(self) -> Json:
        """A credential plug-in may choose the identity by any of this, such as an audience under `config`."""
        told = {key: self.cluster[key] for key in _FOR_PLUGIN if self.cluster.get(key)}
        for each in self.cluster.get("extensions") or ():
            if each.get("name") == "client.authentication.k8s.io/exec":
                told["config"] = each.get("extension")
        return told


def _texts(key: str, values: Json) -> list[str]:
    if not isinstance(values, list | None):
        raise Permanent(f'the user key "{key}" must be a list')
    return [str(value) for value in values or ()]
