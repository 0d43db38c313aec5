"""A round's way through people: out as tasks for their tool, and back as labels."""

from lidarloop.workflows.tasks.ingesting import Ingested, ingest
from lidarloop.workflows.tasks.sending import Sent, send

__all__ = ["Ingested", "Sent", "ingest", "send"]
