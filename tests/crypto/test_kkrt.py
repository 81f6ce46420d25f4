import numpy as np

from fedscreen.crypto import kkrt

KEY = bytes(range(32))


def test_a_tag_depends_on_its_bin_and_on_every_bit():
    rows = np.packbits(np.eye(513, 512, dtype=np.uint8), axis=1).view(np.uint64)
    tags = [kkrt.tags(KEY, np.full(513, at, np.uint64), rows, 10) for at in (0, 1)]
    assert len({tag.tobytes() for tag in np.vstack(tags)}) == 2 * 513


def test_tags_are_long_enough_and_compared_in_full():
    assert all(8 * kkrt.tag_bytes(2**bits) >= 40 + bits for bits in range(70))
    ours = np.zeros((3, 11), np.uint8)
    ours[:, -1] = 1, 2, 3
    theirs = ours[[2, 0, 1, 1]].copy()
    theirs[3, 9] = 1
    assert kkrt.find(ours, theirs).tolist() == [2, 0, 1, -1]
