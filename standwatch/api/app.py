"""Puts the API together."""

import importlib
import pkgutil
from functools import partial
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.middleware.gzip import GZipMiddleware
from starlette.routing import Mount, Route

import standwatch
from standwatch.api import auth, errors, routes
from standwatch.api.base_path import BasePath
from standwatch.api.bodies import Bodies
from standwatch.api.permissions import needs
from standwatch.api.sign_in import SignIn
from standwatch.api.sockets import Sockets
from standwatch.runtime.service import Service


def create_app(service: Service) -> FastAPI:
    sign_in = SignIn(service)
    # The stock /docs page loads its scripts from a CDN.
    app: FastAPI = FastAPIOffline(
        title="Standwatch",
        version=standwatch.__version__,
        lifespan=sign_in.watching,
        responses=errors.RESPONSES,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
    )
    _declare_docs(app)
    app.state.service, app.state.bodies, app.state.sign_in = service, Bodies(), sign_in
    # Intake comes first: routes are tried in order, and it is the one that a storm hits.
    names = sorted((module.name for module in pkgutil.iter_modules(routes.__path__)), key="intake".__ne__)
    for name in names:
        app.include_router(importlib.import_module(f"{routes.__name__}.{name}").router)
    errors.install(app)
    if not service.directory.is_open:
        _describe_tokens(app)
    app.state.sockets = Sockets(partial(auth.identify, service, sign_in), lambda: service.directory)
    app.add_middleware(auth.Auth, service=service, routes=app.routes, sockets=app.state.sockets)
    app.add_middleware(GZipMiddleware, minimum_size=4096, compresslevel=4)
    if path := service.settings.base_path:
        app.add_middleware(BasePath, path=path)
    return app


def _declare_docs(app: FastAPI) -> None:
    """The routes that FastAPI brings. The page is open, and what it shows is not."""
    for route in app.routes:
        if isinstance(route, Mount):
            needs("nothing")(route.app)
        elif isinstance(route, Route):
            needs("nothing" if route.path == "/docs" else "read")(route.endpoint)


def _describe_tokens(app: FastAPI) -> None:
    """Tokens are checked before routing, so FastAPI does not know of them, and /docs could not send one."""
    generate = app.openapi

    def with_tokens() -> dict[str, Any]:
        schema = generate()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return schema | {"security": [{"token": []}]}

    app.openapi = with_tokens  # type: ignore[method-assign]
