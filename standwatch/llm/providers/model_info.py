"""What AutoGen is told that every model can do."""

from autogen_core.models import ModelFamily, ModelInfo

MODEL_INFO = ModelInfo(
    vision=False,
    function_calling=True,
    json_output=False,
    structured_output=False,
    family=ModelFamily.UNKNOWN,
)
