"""Summaries for callers that hand them to a writer themselves."""

from typing import Any as _Any

from rushlight import _trees
from rushlight.utils.tensorboard.writer import _plain, _tensorboardX


def hparams(hparam_dict: dict[str, _Any], metric_dict: dict[str, _Any]) -> _Any:
    """Return the summaries that describe an experiment, start a run with these settings, and end it."""
    return _tensorboardX.summary.hparams(*_trees.tree_map(_plain, (hparam_dict, metric_dict)))
