import datetime

import pytest
from reading import read, text

from fedscreen.errors import InputError


@pytest.mark.parametrize("form", ["%b-%Y", "%Y-%m", "%Y%m", "%Y年%m月"])
def test_months(form, save, clean):
    path = save(text(spell={"day": lambda d: d.strftime(form)}))
    assert read(path, "month")["day"] == [day[:7] for day in clean["day"]]
    with pytest.raises(InputError, match="only a month"):
        read(path, "week")


@pytest.mark.parametrize(
    ("spell", "options"),
    [
        (lambda d: (d - datetime.date(1899, 12, 30)).days + 0.5, {"day_numbers": "excel"}),
        (lambda d: (d - datetime.date(1960, 1, 1)).days, {"day_numbers": "sas"}),
        (lambda d: f"Q{(d.month + 2) // 3} {d.year}", {"period": "quarter"}),
    ],
)
def test_day_numbers_and_quarters(spell, options, save):
    path = save(text(spell={"day": spell}))
    assert read(path, **options) == read(save(text(), "clean.csv"), options.get("period", "day"))
    with pytest.raises(InputError, match=r"--day-numbers|only a quarter"):
        read(path)
