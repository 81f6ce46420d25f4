"""OLD: forwards to `features.own_model`."""

from fedscreen.features.own_model import OwnModel as Baseline
from fedscreen.features.own_model import fit

__all__ = ["Baseline", "fit"]
