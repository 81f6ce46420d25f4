"""The command line, with a fault just before a message is sent: faulty.py FAULT MESSAGE ...

Its secrets are the same in every run, so that even a result with noise can be compared.
"""

import ctypes
import hashlib
import itertools
import os
import signal
import sys
import time

from fedscreen import cli
from fedscreen.crypto import randomness
from fedscreen.link.channel import Channel
from fedscreen.mpc import session

SIGNALS = {"killed": signal.SIGKILL, "frozen": signal.SIGSTOP, "interrupted": signal.SIGINT}
fault = sys.argv.pop(1)
step = sys.argv.pop(1)
put = Channel._put
draws = itertools.count()


def urandom(size):
    return hashlib.shake_256(f"{sys.argv[1]} {next(draws)}".encode()).digest(size)


def failing(channel, message):
    if getattr(message, "step", type(message).__name__) == step:
        Channel._put = put
        if step in ("Hello", "base offer", "InitiatorBins"):
            time.sleep(1)  # so that the other side surely knows of the link, or of the start
        print("FAULT", flush=True)
        if fault == "cut":
            time.sleep(1)  # for the test to cut the link
        elif fault.startswith("busy"):
            ctypes.PyDLL(None).sleep(int(fault.split()[1]))  # holding the interpreter's lock
        elif fault in SIGNALS:
            os.kill(os.getpid(), SIGNALS[fault])
            channel._pipe.interrupted.wait(5)
    put(channel, message)


Channel._put = failing
randomness.urandom = urandom
if fault == "version":
    session.VERSION += 1
cli.main()
