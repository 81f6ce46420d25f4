"""Jobs that are stopped as soon as their counts have opened, since the rest costs far more."""

import pytest
from parties import attempt

from fedscreen.errors import InputError
from fedscreen.protocols.bin_counts import Packing


def opened_counts(job, *files, **options):
    """Bins × groups, as the initiator has them once they have crossed the link."""
    seen = []
    unpack = Packing.unpack

    def unpack_and_stop(*arguments):
        seen.append(unpack(*arguments))
        raise InputError("counted")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Packing, "unpack", unpack_and_stop)
        assert str(attempt(job, *files, **options).result) == "counted"
    return seen[0].T.astype(float)
