"""Measures how a trained network behaves when its weights are disturbed."""

from ._inputs import export
from ._program import BadInputError, JostleError
from ._results import Results
from ._run import run

__all__ = ["BadInputError", "JostleError", "Results", "export", "run"]
