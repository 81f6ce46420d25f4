import pytest
from reading import read, text


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """What is read of the table when it is saved plainly."""
    path = tmp_path_factory.mktemp("clean") / "clean.csv"
    path.write_text(text(), "utf-8")
    return read(path)
