import pytest
from parties import stability

from fedscreen.errors import InputError


def test_cuts_find_their_levels_or_are_refused_by_name():
    ours, theirs = {"home": ["own", "rent", "family"] * 200}, {"home": ["rent"] * 600}
    found = stability(ours, theirs, cuts={"home": [["Own"], ["Rent", "Family"]]})["home"]
    assert [cell.rows for cell in found.bins[:2]] == [200, 400] and found.band == "shifted"
    with pytest.raises(InputError, match="'Owner' of 'home', which the file lacks"):
        stability(ours, theirs, cuts={"home": [["Owner"], ["Tenant", "family"]]})
    codes, cuts = {"purpose": [0, 1, 2] * 200}, {"purpose": [[0, 2], [1]]}
    with pytest.raises(InputError, match="--text purpose"):
        stability(codes, codes, cuts=cuts)
    job = stability(codes, codes, cuts=cuts, text="purpose", peer={"text": "purpose"})
    assert [cell.rows for cell in job["purpose"].bins[:2]] == [400, 200]
