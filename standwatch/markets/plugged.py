"""A mapping in a spec whose `type` names a third party's feed or broker, beside that plug-in's own keys."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, PrivateAttr, ValidationInfo, model_validator

from standwatch import plugin
from standwatch.fields import Config


class Plugged(Config):
    model_config = ConfigDict(extra="allow")
    kind: ClassVar[plugin.Kind]
    base: ClassVar[type]
    _config: Config = PrivateAttr()

    type: str
    """The name of an installed plug-in. The other keys are that plug-in's."""

    @classmethod
    def model_for(cls, keys: Mapping[str, Any]) -> Any:
        """The loader asks for this, to find the secrets among the keys."""
        try:
            return plugin.load(cls.kind, str(keys.get("type")), cls.base).config_model
        except plugin.PluginError:
            return cls  # validation reports it

    @model_validator(mode="after")
    def _suits_the_plugin(self, info: ValidationInfo) -> Self:
        try:
            model = plugin.load(self.kind, self.type, self.base).config_model
        except plugin.PluginError as error:
            raise ValueError(str(error)) from None
        if not hasattr(self, "_config"):  # else it was checked before, and knew the spec's folder then
            self._config = model.model_validate(self.model_extra, context=info.context)
        return self

    def open(self, *arguments: Any) -> Any:
        return plugin.load(self.kind, self.type, self.base)(self._config, *arguments)
