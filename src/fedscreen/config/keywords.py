"""The settings as keywords of the Python API."""

import functools
import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any, TypeVar, cast

from fedscreen.config import loading, settings
from fedscreen.errors import InputError, explaining

Function = TypeVar("Function", bound=Callable[..., Any])
# Any function that reads a sample takes these too, though its command may have no flag for them.
_OF_ANY_SAMPLE = ("id", "label", "bad", "duplicates", "scheduler", "lang")


def with_settings(passed_to: Callable[..., Any] | None = None) -> Callable[[Function], Function]:
    """Make the `**options` of a function the settings of the command with the same name.

    They appear in its signature and in `help`, as do the keywords of any function that they are
    `passed_to`. Any other keyword is an `InputError`.
    """

    def decorate(function: Function) -> Function:
        command = function.__name__
        signature = inspect.signature(function)
        *own, options = signature.parameters.values()
        if passed_to:
            theirs = inspect.signature(passed_to).parameters.values()
            own += [parameter for parameter in theirs if parameter.kind is Parameter.KEYWORD_ONLY]
        taken = loading.of_command(command)

        @functools.wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            for name, value in keywords.items():
                if all(name != parameter.name for parameter in own):
                    _require_taken(command, name, value)
            with explaining():
                return function(*arguments, **keywords)

        added = [Parameter(s.name, Parameter.KEYWORD_ONLY, default=None) for s in taken]
        vars(checked)["__signature__"] = signature.replace(parameters=[*own, *added, options])
        lines = [f"  {s.name}={s.metavar or True}: {s.help(command)}" for s in taken]
        heading = "The settings are the flags of the command, with a list in place of A,B:"
        checked.__doc__ = "\n".join([inspect.getdoc(function) or "", "", heading, *lines])
        return cast(Function, checked)

    return decorate


def _require_taken(command: str, name: str, value: Any) -> None:
    """One TOML can serve every job, but an argument that its job would ignore is a mistake."""
    commands = loading.named(name).option.commands
    if not commands or name in _OF_ANY_SAMPLE:
        commands += tuple(reader for reader in settings.READERS if reader not in commands)
    if value is not None and command not in commands:
        raise InputError(
            f"`{command}` does not take {name}, which is for {' and '.join(commands)}."
        )
