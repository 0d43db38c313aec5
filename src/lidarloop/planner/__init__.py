"""A sampling planner that follows the ego's route and avoids the predicted actors."""

from lidarloop.planner.route import Route
from lidarloop.planner.sampling import PlannerSettings, plan

__all__ = ["PlannerSettings", "Route", "plan"]
