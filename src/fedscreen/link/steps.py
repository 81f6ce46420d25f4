"""What is declared of everything that crosses the link.

A protocol declares its steps at the head of its file. The channel refuses a step from the wrong
side, and one that opens something which is not yet in the audit log.
"""

from dataclasses import dataclass
from typing import Literal

Sender = Literal["initiator", "participant", "either"]


@dataclass(frozen=True)
class Step:
    """Its reader is the side that does not send it."""

    name: str  # on the link
    sender: Sender  # "either" where the roles can swap, or both send
    carries: str  # a short phrase, for the job's table of messages
    # Keys of `disclosure.LEARNT`, of which the job must have logged one. Empty if the reader sees
    # only ciphertexts, shares, masked values or public parameters.
    opens: tuple[str, ...] = ()
    is_result: bool = True  # if not, what it opens describes the sender's file, whoever matched
