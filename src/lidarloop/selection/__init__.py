"""Which regions to buy, and in what order. Nothing here sees a label."""

from lidarloop.selection.candidates import candidates_of
from lidarloop.selection.order import buying_order
from lidarloop.selection.strategies import (
    DEFAULT_STRATEGY,
    FIRST_ROUND,
    STRATEGIES,
    SelectionSettings,
    Strategy,
    strategy_named,
)

__all__ = [
    "DEFAULT_STRATEGY",
    "FIRST_ROUND",
    "STRATEGIES",
    "SelectionSettings",
    "Strategy",
    "buying_order",
    "candidates_of",
    "strategy_named",
]
