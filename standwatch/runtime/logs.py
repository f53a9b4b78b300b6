"""Structured logs on standard error: JSON lines, or text on a terminal. Secrets are masked last of all."""

import logging
import sys
from typing import Any

import structlog

from standwatch.runtime.settings import Settings
from standwatch.spec import secrets

# These go to the flow run's page in Prefect. Our own events already tell the same on the console.
_PREFECT_RUN_LOGS = ("prefect.flow_runs", "prefect.task_runs", "prefect.engine")


def configure(settings: Settings, level: str | None = None) -> None:
    text = settings.log_format == "text" or (settings.log_format == "auto" and sys.stderr.isatty())
    threshold = logging.getLevelNamesMapping()[(level or settings.log_level).upper()]
    shared: list[Any] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S" if text else "iso", utc=not text),
        structlog.processors.format_exc_info,
        _mask,
    ]
    plain = structlog.dev.plain_traceback
    console = structlog.dev.ConsoleRenderer(
        colors=sys.stderr.isatty(), pad_event_to=8, exception_formatter=plain
    )
    render: list[Any] = [_escape, console] if text else [structlog.processors.JSONRenderer()]
    structlog.configure(
        processors=[*shared, *render],
        wrapper_class=structlog.make_filtering_bound_logger(threshold),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setLevel(logging.WARNING)
    handler.addFilter(lambda record: not record.name.startswith(_PREFECT_RUN_LOGS))
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name, *shared],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    logging.root.handlers = [handler]
    logging.captureWarnings(True)


def printable(text: str) -> str:
    """Text from a signal must not move a terminal's cursor or forge a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _mask(_logger: Any, _level: str, event: dict[str, Any]) -> dict[str, Any]:
    simple = (str, int, float, bool, list, dict, type(None))
    return {
        key: value
        if key.startswith("_")
        else secrets.mask(value if isinstance(value, simple) else str(value))
        for key, value in event.items()
    }


def _escape(_logger: Any, _level: str, event: dict[str, Any]) -> dict[str, Any]:
    return {key: printable(v) if isinstance(v, str) and key != "exception" else v for key, v in event.items()}
