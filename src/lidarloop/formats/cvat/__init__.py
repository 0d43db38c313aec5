"""CVAT's 3D tasks. We write its Datumaro 3D format, and read that and its "KITTI raw"."""
