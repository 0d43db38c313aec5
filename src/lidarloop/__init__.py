"""Pick the regions of LiDAR logs worth labelling, lift 2D boxes to 3D, and train on the result."""
