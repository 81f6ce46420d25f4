"""Screen credit-risk features between two organisations without either handing over a row."""

from fedscreen.api import (
    audit,
    baseline,
    compare,
    evaluate,
    export,
    renew,
    screen,
    select,
    serve,
    stability,
    status,
)
from fedscreen.errors import FedscreenError, InputError, LinkError, RefusedError
from fedscreen.observer import Observer
from fedscreen.report.result import Result

__all__ = [
    "FedscreenError",
    "InputError",
    "LinkError",
    "Observer",
    "RefusedError",
    "Result",
    "audit",
    "baseline",
    "compare",
    "evaluate",
    "export",
    "renew",
    "screen",
    "select",
    "serve",
    "stability",
    "status",
]
