import pytest
from reading import features_of

from fedscreen.errors import InputError


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("place", ["a", "b"])
def test_the_decimal_mark_is_settled_on_the_whole_file(place, order, save):
    rows = [["1.004", "7"] for _ in range(6000)]
    rows[5900]["ab".index(place)] = '"12,5"'
    found = features_of(save("a,b\n" + "\n".join(map(",".join, rows[::order]))))
    assert found["a"][3000] == 1004 and 12.5 in found[place]


def test_a_file_that_shows_both_marks_settles_neither(save):
    with pytest.raises(InputError, match=r"'a', line 2: '1\.004' could hold"):
        features_of(save('a,b,c\n1.004,0.5,1\n2.005,1,"0,5"\n'))
