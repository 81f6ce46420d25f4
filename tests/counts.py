"""Jobs that are stopped as soon as their counts have opened, since the rest costs far more."""

import numpy as np
import pytest
from parties import attempt

from fedscreen.errors import InputError
from fedscreen.mpc import product


def opened_counts(job, *files, **options):
    """Bins × groups, as the initiator has them once they have crossed the link."""
    seen, take = [], product.Share.take

    def take_and_stop(*arguments):
        seen.append(take(*arguments))
        raise InputError("counted")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(product.Share, "take", take_and_stop)
        assert str(attempt(job, *files, **options).result) == "counted"
    return np.rint(seen[0])
