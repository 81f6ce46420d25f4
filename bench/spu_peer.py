"""SecretFlow's engine, SPU, on the same tasks. It runs under an interpreter that has SPU.

Both parties are threads of this process with an in-memory link, so SPU pays for no network and no
TLS, and its imports and compilation are not counted. Prints its CPU seconds as JSON.

    spu_peer.py vif ROWS COLUMNS_A_SIDE CHEETAH|SEMI2K
    spu_peer.py align IDS_A_SIDE
"""

import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Idle OpenMP threads would spin, and multiply SPU's CPU time.
os.environ.update(JAX_PLATFORMS="cpu", OMP_THREAD_LIMIT="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
from spu import libspu

BLOCK_CELLS = 20_000_000
NEWTON_STEPS = 20


def vif(rows: int, width: int, protocol: str) -> float:
    """SecretFlow's recipe: XᵀX on shares, then its inverse by Newton's iteration. One pass."""
    import jax
    import jax.numpy as jnp
    from spu.utils import frontend, simulation

    jax.config.update("jax_enable_x64", True)
    config = libspu.RuntimeConfig(
        protocol=getattr(libspu.ProtocolKind, protocol),
        field=libspu.FieldType.FM128,
        fxp_fraction_bits=40,
    )
    parties, spent = simulation.Simulator(2, config), [0.0]

    def on_shares(function, *arrays):
        names = [f"x{index}" for index in range(len(arrays))]
        secret = [libspu.Visibility.VIS_SECRET] * len(arrays)
        program, _ = frontend.compile(
            frontend.Kind.JAX, function, arrays, {}, names, secret, lambda _: ["y"]
        )
        start = time.process_time()
        (value,) = parties(program, *arrays)
        spent[0] += time.process_time() - start
        return value

    def inverse_diagonal(matrix):
        guess = jnp.eye(len(matrix)) / jnp.trace(matrix)
        for _ in range(NEWTON_STEPS):
            guess = guess @ (2 * jnp.eye(len(matrix)) - matrix @ guess)
        return jnp.diagonal(guess)

    rng, step, gram = np.random.default_rng(0), BLOCK_CELLS // (2 * width), 0
    for start in range(0, rows, step):
        gram += on_shares(
            lambda x: x.T @ x, rng.standard_normal((min(step, rows - start), 2 * width))
        )
    vifs = on_shares(inverse_diagonal, gram / rows)
    np.testing.assert_allclose(vifs, np.linalg.inv(gram / rows).diagonal(), rtol=1e-3)
    return spent[0]


def align(count: int) -> float:
    """RR22, from a file of IDs to a file of the common ones."""
    from spu import psi

    with tempfile.TemporaryDirectory() as name:
        folder, description = Path(name), libspu.link.Desc()
        for rank in (0, 1):
            description.add_party(f"party{rank}", f"thread{rank}")
            ids = np.random.default_rng(rank).permutation(count) + rank * count // 10
            (folder / f"{rank}.csv").write_text("id\n" + "".join(f"u{i:017}\n" for i in ids))

        def party(rank: int) -> None:
            kind = psi.parse_protocol("PROTOCOL_RR22")
            task = psi.PsiExecuteConfig(
                protocol_conf=psi.PsiProtocolConfig(
                    protocol=kind, receiver_rank=0, broadcast_result=True
                ),
                input_params=psi.InputParams(
                    path=f"{folder}/{rank}.csv", selected_keys=["id"], keys_unique=True
                ),
                output_params=psi.OutputParams(path=f"{folder}/common{rank}.csv"),
            )
            psi.psi_execute(task, libspu.link.create_mem(description, rank))

        start = time.process_time()
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(party, (0, 1)))
        seconds = time.process_time() - start
        found = len((folder / "common0.csv").read_text().split()) - 1
        np.testing.assert_equal(found, count - count // 10)
        return seconds


if __name__ == "__main__":
    quiet = libspu.logging.LogOptions()
    quiet.enable_console_logger, quiet.system_log_path = False, os.devnull
    libspu.logging.setup_logging(quiet)
    task, size, *rest = sys.argv[1:]
    cpu = align(int(size)) if task == "align" else vif(int(size), int(rest[0]), rest[1])
    print(json.dumps({"cpu": cpu}))
