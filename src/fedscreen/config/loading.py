"""From a TOML file, flags and Python keywords to one party's settings, validated once."""

import csv
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from fedscreen.config import urls
from fedscreen.config.declaration import Setting
from fedscreen.config.settings import Compute, Data, Job, Link, Party, Policy, Section
from fedscreen.errors import InputError

_SECTIONS: dict[str, type[Section]] = {
    "link": Link,
    "data": Data,
    "job": Job,
    "policy": Policy,
    "compute": Compute,
}
_SETTINGS = {
    field.name: Setting(section, field)
    for section, kind in (_SECTIONS | {"": Party}).items()
    for field in msgspec.structs.fields(kind)
    if field.name not in (*_SECTIONS, "format", "partners")
}
_PLAIN_WORDS = {
    " | null": "",
    "`float`": "a number",
    "`int`": "a whole number",
    "`str`": "text",
    "`array`": "a list",
    " <= ": " of at most ",
    " >= ": " of at least ",
    " < ": " under ",
    " > ": " over ",
}


def of_command(command: str) -> list[Setting]:
    """The settings that a command has flags for, with those for reading a file last."""
    found = (setting for setting in _SETTINGS.values() if command in setting.option.commands)
    return sorted(found, key=lambda setting: setting.option.is_for_reading)


def named(name: str) -> Setting:
    """The setting that a flag or a Python keyword overrides."""
    if name not in _SETTINGS or _SETTINGS[name].section in ("link", "policy"):
        raise InputError(f"There is no setting named {name!r}. Check its spelling.")
    return _SETTINGS[name]


def load(config: Path | None, options: Mapping[str, Any]) -> Party:
    """The settings in a TOML file, if any, overridden by the options that are not None."""
    tree = _read_toml(config) if config else {}
    for name, value in options.items():
        section = named(name).section
        table = tree.setdefault(section, {}) if section else tree
        if value is not None and isinstance(table, dict):
            table[name] = value
    try:
        return msgspec.convert(_normalise(tree), Party)
    except msgspec.ValidationError as error:
        raise InputError(_in_plain_words(error, config)) from None


def _in_plain_words(error: msgspec.ValidationError, config: Path | None) -> str:
    """The value is not repeated, since it may hold a password."""
    problem, _, where = str(error).partition(" - at ")
    problem = re.sub(r"Expected `str` matching.*", "It is not in the right form", problem)
    if problem.startswith("Expected"):
        for term, words in _PLAIN_WORDS.items():
            problem = problem.replace(term, words)
    where = f" {where.strip('`$.')}" if where else ""
    setting = _SETTINGS.get(where.rpartition(".")[2].partition("[")[0])
    advice = "See the reference page."
    if setting and setting.option.meaning:
        advice = f"{setting.flag}: {setting.option.meaning}"
    if partner := re.match(r" partners\[(\d+)]", where):
        where += f", in table {int(partner[1]) + 1} of [[partners]]"
    source = f" (flags or {config})" if config else ""
    return f"Bad setting{where}{source}: {problem}. {advice}"


def load_participant(config: Path, options: Mapping[str, Any]) -> Party:
    settings = load(config, options)
    if any(one.data.columns is None for one in settings.for_each_partner()):
        raise InputError(
            f'{config} must list the features on offer. Set columns under [data], or "all".'
        )
    return settings


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        tree = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    tree.setdefault("audit_log", f"{path.stem}.audit.jsonl")
    if isinstance(policy := tree.get("policy"), dict):
        policy.pop("allow_repeat", None)  # release 0.2 had a guard that this lifted
    partners = _tables(tree["partners"]) if isinstance(tree.get("partners"), list) else []
    for partner in partners:
        with suppress(TypeError):  # what is not a table is named when the types are checked
            partner["policy"] = tree.get("policy", {}) | partner.get("policy", {})
    for section in (tree, *_tables(tree.values()), *partners):
        for name, value in section.items():
            if name in _SETTINGS and _SETTINGS[name].is_path and isinstance(value, str):
                section[name] = _starting_from(path.absolute().parent, value)
    return tree


def _tables(values: Iterable[Any]) -> list[dict[str, Any]]:
    return [value for value in values if isinstance(value, dict)]


def _starting_from(folder: Path, location: str) -> str:
    """A path, or a database's URL. Of those, only SQLite's can hold a relative path."""
    if sqlite := re.fullmatch(r"(sqlite[+\w]*:///)(?!file:)(.+)", location):
        return f"{sqlite[1]}{folder / sqlite[2]}"
    return location if urls.is_url(location) else str(folder / Path(location).expanduser())


def _normalise(value: Any, name: str = "") -> Any:
    """Let a single value stand for a list of one, and a path or an array for its plain form."""
    if name in ("bundle", "bundles"):
        return _bundles(value)
    if isinstance(value, dict):
        return {key: _normalise(item, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_normalise(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    setting = _SETTINGS.get(name)
    if setting and setting.is_list and isinstance(value, str | int | float):
        return value if value in setting.choices else [value]
    return value


def _bundles(given: Any) -> Any:
    """From a table of names and features, or from entries NAME=A,B as the flag takes them."""
    if isinstance(given, Mapping):
        lists = {name: [some] if isinstance(some, str) else some for name, some in given.items()}
        return {name: _normalise(some) for name, some in lists.items()}
    if not isinstance(given, str | list | tuple):
        return given
    bundles = {}
    for entry in [given] if isinstance(given, str) else given:
        name, equals, listed = map(str.strip, str(entry).partition("="))
        if not (name and equals):
            raise InputError(f"--bundle takes NAME=A,B, not {entry!r}.")
        if name in bundles:
            raise InputError(f"Two bundles are named {name!r}. Give each a name of its own.")
        features = next(csv.reader(listed.splitlines(), skipinitialspace=True), [])
        bundles[name] = [feature.strip() for feature in features if feature.strip()]
    return bundles
