import pytest

from fedscreen.config import urls


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("postgresql://me:hunter2@db:5432/loans", "postgresql://db:5432/loans"),
        ("postgresql://me:hun/t:er2@[::1]/loans", "postgresql://[::1]/loans"),
        ("postgresql://db/loans?password=hunter2", "postgresql://db/loans"),
        ("mssql+pyodbc:///?odbc_connect=PWD%3Dhunter2", "mssql+pyodbc:///"),
        ("postgresql://me:${PASSWORD}@${HOST}:${PORT}", "postgresql://${HOST}:${PORT}"),
        ("sqlite:////srv/loans.db", "sqlite:////srv/loans.db"),
        ("postgresql://me:hun@ter2@db/loans", "postgresql://..."),
        ("postgresql://db:5432/loans?password=hun@ter2", "postgresql://..."),
        ("postgresql://me:hunter2/loans", "postgresql://..."),
        ("postgresql:/me:hunter2@db/loans", "postgresql:/..."),
        ("mssql://db/loans;password=hunter2", "mssql://..."),
        (" jdbc:postgresql://db/loans?password=hunter2", "jdbc:postgresql://..."),
        ("/srv/me:a@b?.csv", "/srv/me:a@b?.csv"),
        ("C://feeds/loans.csv", "C://feeds/loans.csv"),
    ],
)
def test_what_is_shown_holds_no_password(location, expected):
    assert urls.shown(location) == expected
