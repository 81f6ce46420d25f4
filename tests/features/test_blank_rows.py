import numpy as np
from fitted import cases, fit

from fedscreen.config.settings import Job
from fedscreen.features import blank_rows


def counts(feature):
    return [(each.goods, each.bads) for each in feature.bins]


def test_blank_rows_get_a_column_and_leave_each_feature():
    telling = fit(*cases({0: (400, 40), 1: (200, 60), np.nan: (100, 100)}))
    other = fit(*cases({0: (350, 30), 1: (200, 60), np.nan: (150, 110)}))
    first, second, flag = blank_rows.apart([telling, other], 0, Job())
    assert counts(first) == [(400, 40), (200, 60), (0, 0)] and first.iv < telling.iv
    assert counts(second) == [(350, 30), (200, 60), (50, 10)]
    assert counts(flag) == [(600, 100), (100, 100)] and flag.chance_tests.freedom == 1
    assert counts(telling)[-1] == (100, 100) and telling.chance_tests.freedom == 2


def test_too_few_blank_rows_change_nothing():
    features = [fit(*cases({0: (400, 40), 1: (200, 60), np.nan: (15, 14)}))] * 2
    assert blank_rows.apart(features, 0, Job()) == features
