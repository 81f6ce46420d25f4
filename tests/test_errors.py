import pytest

from fedscreen.errors import POOLING_ONLY, Cause, heard


@pytest.mark.parametrize("cause", Cause)
def test_every_cause_has_its_sentence(cause):
    error = heard(cause, ())
    assert error.cause == cause and str(error).startswith("The other side stopped the job: ")


def test_withheld_outputs_are_named_with_a_warning_if_they_give_rows_away():
    mild, grave = (str(heard(Cause.WITHHELD, (output,))) for output in ("vif", "correlation"))
    assert "'vif'" in mild and POOLING_ONLY not in mild and POOLING_ONLY in grave
