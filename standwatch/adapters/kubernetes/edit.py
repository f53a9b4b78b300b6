"""The one way that an action changes an object's spec: at most once, and only as planned.

Status updates move `resourceVersion` all the time, so one saved with the plan would nearly always be
stale. Each write reads again, compares what the plan read, and uses that read's version as its
precondition. The same write leaves a mark in an annotation, which is how `lookup` can tell.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TypeVar

from standwatch.adapters.kubernetes.api import Api, Conflict, NotFound
from standwatch.adapters.kubernetes.config import ClusterConfig
from standwatch.adapters.kubernetes.objects import Ref
from standwatch.model import Json, Receipt, digest
from standwatch.plugin import Action, Stale, Transient

ANNOTATION = "standwatch/applied"
_MARKS_KEPT = 16
_TRIES = 10

C = TypeVar("C", bound=ClusterConfig)


class ObjectAction(Action[C]):
    """An action on one object."""

    @property
    @abstractmethod
    def ref(self) -> Ref: ...

    @property
    def api(self) -> Api:
        return Api(self.config, self.context)

    def target(self) -> str:
        return self.ref.target

    async def find(self, uid: str) -> Json:
        """The object that was planned for; None if it has gone, or another has taken its name."""
        try:
            found = await self.api.get(self.ref.path)
        except NotFound:
            return None
        return found if found["metadata"]["uid"] == uid else None


class Edit(ObjectAction[C]):
    """Its changes hold the object's `uid`."""

    @property
    def idempotent(self) -> bool:
        return True

    @abstractmethod
    async def edit(self, found: Json, change: Json) -> Mapping[str, Json]:
        """The new values of keys of the spec. Raises Stale if `found` is not what the plan read."""

    @abstractmethod
    def summary(self, change: Json) -> str: ...

    async def apply(self, change: Json, key: str) -> Receipt:
        mark = _mark(change, key)
        for _ in range(_TRIES):
            found = await self.find(change["uid"])
            if found is None:
                raise Stale(f"{self.ref} has been deleted or replaced since the plan")
            if mark not in _marks(found):
                try:
                    await self.api.patch(self.ref.path, _patch(found, await self.edit(found, change), mark))
                except (Conflict, NotFound):
                    continue
            return Receipt(self.summary(change))
        raise Transient(f"{self.ref} changed during each of {_TRIES} tries to write it")

    async def lookup(self, change: Json, key: str) -> bool | None:
        found = await self.find(change["uid"])
        return None if found is None else _mark(change, key) in _marks(found)


def _mark(change: Json, key: str) -> str:
    return digest([key, change])[:16]


def _marks(found: Json) -> list[str]:
    return str(found["metadata"].get("annotations", {}).get(ANNOTATION, "")).split()


def _patch(found: Json, spec: Mapping[str, Json], mark: str) -> list[Json]:
    metadata = found["metadata"]
    marks = " ".join([*_marks(found), mark][-_MARKS_KEPT:])
    values = {
        "/metadata/resourceVersion": metadata["resourceVersion"],
        "/metadata/annotations": {**metadata.get("annotations", {}), ANNOTATION: marks},
        **{f"/spec/{key}": value for key, value in spec.items()},
    }
    return [{"op": "add", "path": path, "value": value} for path, value in values.items()]
