import numpy as np
import pytest
from reading import HEADER, features_of, read, text

from fedscreen.errors import InputError


def test_wrapped_names_and_a_dated_title(save):
    content = 'Extract,date:,2024-01-05\n"annual\nincome","open\nloans",c\n1,2,3\n4,5,6\n'
    assert read(save(content), id=None, time=None) == {
        "annual income": [1, 4],
        "open loans": [2, 5],
        "c": [3, 6],
    }


def test_a_file_with_no_header(save, clean):
    body = text().partition("\n")[2]
    for content in (body, "u,OWN\nv,RENT\nu,RENT\nv,OWN\n", "1001|C|5.9|C\n1002|D|5.3|C\n"):
        with pytest.raises(InputError, match=r"no header.*--names"):
            features_of(save(content))
    assert read(save(body), names=HEADER) == clean
    assert read(save("a,b,c,d,e\n" + body), names=HEADER, header_line=1) == clean
    with pytest.raises(InputError, match="5 cells, but --names gives 4"):
        read(save(body), names=HEADER[:4])


def test_two_headers_row_names_and_spaces(save):
    rows, expected = (
        [f"{n % 5},{n % 3}\n" for n in range(30)],
        {"a": [*range(5)] * 6, "b": [0, 1, 2] * 10},
    )
    doubled, spaced = "X1,X2\na,b\n" + "".join(rows), ("a,b\n" + "".join(rows)).replace(",", " ")
    for content, message, option in (
        (doubled, "--header-line 2", {"header_line": 2}),
        (spaced, "--separator ' '", {"separator": " "}),
    ):
        with pytest.raises(InputError, match=message):
            features_of(save(content))
        assert features_of(save(content), **option) == expected
    assert (
        features_of(save("a,b\n" + "".join(f'"{n}",{row}' for n, row in enumerate(rows))))
        == expected
    )


def test_row_names_in_any_order_and_padded_account_numbers(save):
    numbers = np.random.default_rng(0).choice(10**7, 300, replace=False)
    ages = (numbers % 60).tolist()
    named = '"age","n"\n' + "".join(f'"{n}",{n % 60},1\n' for n in numbers)
    padded = "account,age,n\n" + "".join(f"{n:016},{n % 60:03},1\n" for n in numbers)
    assert features_of(save(named)) == features_of(save(padded)) == {"age": ages, "n": [1] * 300}
