import gzip
import importlib
import pickle
import zipfile

import pytest
from reading import CHINESE, features_of, read, text

from fedscreen.errors import InputError


@pytest.mark.parametrize("levels", ["是 否", "已婚 未婚", "36个月 60个月"])
def test_gbk_with_only_a_few_characters(levels, save):
    cells = levels.split() * 100
    path = save(("n,x\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells))).encode("gbk"))
    assert read(path, id=None, time=None)["x"] == cells


def test_gbk(save):
    assert read(save(text(CHINESE).encode("gbk")))["city"] == [row[4] for row in CHINESE]


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_the_first_chinese_cell_may_come_late(save, encoding):
    cities = ["plain"] * 60_000 + ["北京市朝阳区"] * 20
    path = save(("city\n" + "\n".join(cities)).encode(encoding))
    assert read(path, id=None, time=None)["city"] == cities


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *((word, "utf-8") for word in ("Köln", "Łódź", "€40 fee", "Москва", "缺失", "北京")),
        *((word, "cp1252") for word in ("Köln", "Zürich")),
    ],
)
def test_one_word_settles_the_encoding(word, encoding, save):
    content = "n,x\n" + "".join(f"{n / 7},{cell}\n" for n, cell in enumerate([word, "plain"] * 99))
    assert features_of(save(content.encode(encoding)))["x"][:2] == [word, "plain"]


@pytest.mark.parametrize("word", ["缺失", "女", "100元"])
def test_gbk_that_could_be_something_else_asks(word, save):
    path = save(("n,x\n" + f"1,{word}\n2,plain\n" * 99).encode("gbk"))
    with pytest.raises(InputError, match=r"could be .*gb18030.*--encoding"):
        features_of(path)
    assert features_of(path, encoding="gbk")["x"][0] == word


@pytest.mark.parametrize("packing", ["gzip", "bz2", "lzma", "zip"])
def test_packed_files(packing, save, tmp_path, clean):
    if packing != "zip":
        path = save(importlib.import_module(packing).compress(text().encode()), "packed")
    else:
        with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
            archive.writestr("folder/data.csv", text())
            archive.writestr("__MACOSX/folder/._data.csv", "")
    assert read(path) == clean
    with pytest.raises(InputError, match="could not be unpacked"):
        read(save(path.read_bytes()[:-30], "short.zip"))


def test_a_zip_of_two_tables_names_them(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("a.csv", "b.csv"):
            archive.writestr(name, text())
    with pytest.raises(InputError, match=r"2 files \(a.csv, b.csv\)"):
        read(tmp_path / "a.zip")


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ('{"a": 1}\n{"a": 2}\n', "JSON"),
        ("<html><table>", "HTML"),
        (pickle.dumps([1]), "pickle"),
        (gzip.compress(b"RDX3\nX\n", mtime=0), "R data"),
        (b"SQLite format 3\0", "SQLite"),
        (bytes(12) + b"\xc2\xea\x81\x60" + bytes(2000), "not a readable SAS"),
    ],
    ids=lambda value: str(value)[:10],
)
def test_other_formats_are_named(content, name, save):
    with pytest.raises(InputError, match=name):
        features_of(save(content))


def test_opendocument_is_named_since_its_merged_cells_would_be_blanks(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", '<table:table table:name="a"></table:table>')
    with pytest.raises(InputError, match="OpenDocument"):
        features_of(tmp_path / "a.ods")


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("big5", "自有 租賃 親屬"),
        ("big5", "台北市 高雄市 新竹縣"),
        ("shift_jis", "東京都 大阪府 北海道"),
        ("euc_kr", "서울 부산 대구"),
        ("cp1250", "Łódź Kraków Gdańsk"),
        ("cp1250", "Plzeň Brno Budějovice"),
        ("cp1251", "Москва Казань Пермь"),
        ("cp1254", "İstanbul Muğla Şanlıurfa"),
        ("cp1252", "España Málaga Genève"),
        ("cp1252", "São °C"),
        ("cp850", "Köln München Düsseldorf"),
        ("euc_jp", "東京都 大阪府 北海道"),
        ("gbk", "男 女"),
    ],
)
def test_another_code_page_is_read_rightly_or_asked_for(encoding, words, save):
    cells = words.split() * 100
    path = save(("n,x\n" + "".join(f"{n / 8},{c}\n" for n, c in enumerate(cells))).encode(encoding))
    try:
        found = features_of(path)
    except InputError as error:
        assert "--encoding" in str(error)
        found = features_of(path, encoding=encoding)
    assert found["x"] == cells
