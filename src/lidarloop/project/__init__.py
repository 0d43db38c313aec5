"""What a project keeps on disk: its store of purchases, and its settings file."""

from lidarloop.project.records import Delivered, KnownLog, Region, RoundTotals
from lidarloop.project.settings_file import read_settings, write_settings
from lidarloop.project.store import Store

__all__ = [
    "Delivered",
    "KnownLog",
    "Region",
    "RoundTotals",
    "Store",
    "read_settings",
    "write_settings",
]
