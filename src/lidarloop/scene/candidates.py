"""What can be bought."""

from dataclasses import dataclass

from lidarloop.geometry import Floats, Ints, Rows


@dataclass(frozen=True, eq=False)
class Candidates(Rows):
    """Regions that could be bought, with all that a strategy may know of them."""

    scene: Ints
    """(N,) into the pool's scenes."""
    cell: Ints
    """(N,) of the grid."""
    actors: Floats
    """(N,) how many detections the region holds; with no model, how many actors it seems to."""
    expected_labels: Floats
    """(N,) the estimate by which a budget is spent. It counts what the model may have missed."""
    forecast_entropy: Floats
    """(N,) of the detections' mixture weights, summed, in nats."""
    detection_entropy: Floats
    """(N,) of the detections' scores, summed, in nats."""
