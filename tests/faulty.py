"""The command line, with a fault just before a message is sent: faulty.py FAULT MESSAGE ..."""

import ctypes
import os
import signal
import sys
import time

from fedscreen import cli
from fedscreen.link.channel import Channel
from fedscreen.mpc import session

fault, step = sys.argv.pop(1), sys.argv.pop(1)
send = Channel._put


def failing(channel, message):
    if getattr(message, "step", type(message).__name__) == step:
        Channel._put = send
        if step in ("Hello", "base offer"):
            time.sleep(1)  # so that the other side surely knows of the link, or of the start
        print("FAULT", flush=True)
        if fault == "cut":
            time.sleep(1)  # for the test to cut the link
        elif fault.startswith("busy"):
            ctypes.PyDLL(None).sleep(int(fault.split()[1]))  # holding the interpreter's lock
        elif fault != "version":
            number = {
                "killed": signal.SIGKILL,
                "frozen": signal.SIGSTOP,
                "interrupted": signal.SIGINT,
            }
            os.kill(os.getpid(), number[fault])
            time.sleep(5)
    send(channel, message)


Channel._put = failing
session.VERSION += fault == "version"
cli.main()
