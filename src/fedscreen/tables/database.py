"""The rows of a query, a batch at a time, through SQLAlchemy. No error holds a password."""

import os
import re
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

from fedscreen.config import urls
from fedscreen.errors import InputError

Rows = Sequence[Sequence[Any]]

_BATCH_CELLS = 50_000
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_PASSWORD = re.compile(r"://[^:/]*:([^@]*)@")
_SECRET_OPTION = re.compile(r"(?i)[?&;][^=&;]*(?:pass|pwd|secret|token|key|cred)[^=&;]*=([^&;]*)")


def batches(url: str, query: str) -> Generator[tuple[list[str], Rows], None, None]:
    """The column names with each batch, of which the last is empty. Nothing is committed."""
    where = urls.shown(url)
    expanded = _expanded(url)
    if not urls.is_well_formed(expanded):
        raise InputError(
            f"{where} is not a database URL like postgresql://user:password@host:5432/name. "
            "In a password or an option, write @ as %40, ? as %3F and & as %26."
        )
    try:
        import sqlalchemy
    except ImportError:
        raise InputError("To read a database, install fedscreen with its [sql] extra.") from None

    problem = f"{where} is not a URL that SQLAlchemy can use"
    try:
        engine = sqlalchemy.create_engine(expanded, poolclass=sqlalchemy.NullPool)
        problem = f"Cannot connect to {where}"
        is_sqlite = engine.name == "sqlite"
        if is_sqlite and "uri" not in engine.url.query:
            Path(engine.url.database or "").stat()  # or SQLite would create it
        with engine.connect() as connection:
            problem = f"The query on {where} failed"
            if is_sqlite:
                connection.exec_driver_sql("PRAGMA query_only = true")
            connection.execution_options(
                stream_results=True, no_parameters=True, postgresql_readonly=True
            )
            with connection.exec_driver_sql(query) as result:
                names = list(result.keys())
                while rows := result.fetchmany(_BATCH_CELLS // max(len(names), 1)):
                    yield names, rows
        yield names, []
        return
    except MemoryError:
        raise
    except ImportError as error:
        message = f"{where} needs the driver {error.name or error}. Install it, or name another "
        message += "in the URL, as in postgresql+psycopg://."
    except Exception as error:  # each driver has kinds of its own
        reason = _without_secrets(str(getattr(error, "orig", None) or error), url, expanded)
        first_line = reason.strip().partition("\n")[0]
        message = f"{problem}: {first_line.rstrip('.')}."
    raise InputError(message)  # out here, so that it does not carry the driver's error along


def _expanded(url: str) -> str:
    """With each ${NAME} taken from the environment, whatever characters it holds."""
    for name in _VARIABLE.findall(url):
        if name not in os.environ:
            raise InputError(f"The URL takes ${{{name}}} from the environment, which lacks it.")
    return _VARIABLE.sub(lambda found: quote(os.fsencode(os.environ[found[1]]), safe=""), url)


def _without_secrets(text: str, url: str, expanded: str) -> str:
    """A driver may repeat what it was given, decoded or not. An option may hold further options."""
    spelt = _PASSWORD.findall(expanded) + _SECRET_OPTION.findall(expanded)
    spelt += _SECRET_OPTION.findall(unquote_plus(expanded))
    secrets = {read(secret) for secret in spelt for read in (str, unquote, unquote_plus)}
    secrets.update(os.environ[name] for name in _VARIABLE.findall(url))
    secrets.update([repr(secret)[1:-1] for secret in secrets])
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text
