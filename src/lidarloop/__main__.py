"""`python -m lidarloop`."""

from lidarloop.cli import main

main()
