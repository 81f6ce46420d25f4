import numpy as np
import oracle

from fedscreen.crypto import rlwe
from fedscreen.crypto.randomness import Stream
from fedscreen.crypto.ring import N

KEY = bytes(range(32))


def test_blocks_under_one_secret_have_noise_of_their_own():
    encryptor, x = rlwe.Encryptor(KEY, KEY, 1), Stream(KEY).words(10, N)
    public = np.stack([rlwe.public_polynomial(KEY, block) for block in range(3, 13)])
    noise = (encryptor.decrypt(public, encryptor.encrypt_blocks(3, x)) - x).view(np.int64)
    assert np.abs(noise).max() <= 21 and np.allclose(np.cov(noise), 10.5 * np.eye(10), atol=1)


def test_a_ciphertext_is_a_times_s_plus_noise_plus_x():
    x, c = Stream(KEY).words(2, N), np.empty((2, N), np.uint64)
    encryptor = rlwe.Encryptor(KEY, KEY, 2)
    encryptor.encrypt(1, x, 1.0, c)
    for j, secret in enumerate(encryptor._secrets):
        noise = (c[j] - x[j] - oracle.ring_product(rlwe.public_polynomial(KEY, 1), secret)).view(
            np.int64
        )
        assert np.abs(noise).max() <= 21 and 9.5 < noise.var() < 11.5
    assert not np.array_equal(*encryptor._secrets)
