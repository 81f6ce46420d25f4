import pytest
from reading import features_of

from fedscreen.errors import InputError


def test_the_default_may_not_make_most_rows_bad(save):
    path = save("y,x\n" + "1,5\n1,6\n1,7\n2,8\n" * 100)
    with pytest.raises(InputError, match=r"75% of the rows bad.*--bad"):
        features_of(path, label="y")
    assert features_of(path, label="y", bad=1) == features_of(path, label="y", bad=2)
    assert features_of(save("y,x\n" + "1,5\n0,6\n" * 200 + "1,7\n" * 9), label="y")
