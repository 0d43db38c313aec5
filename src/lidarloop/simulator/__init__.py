"""Simulated logs: seeded roads and traffic, or recorded tracks, seen by ray-cast sensors."""

from lidarloop.simulator.lidar import Lidar
from lidarloop.simulator.replaying import replay
from lidarloop.simulator.settings import SimulatorSettings
from lidarloop.simulator.town import simulate_log

__all__ = ["Lidar", "SimulatorSettings", "replay", "simulate_log"]
