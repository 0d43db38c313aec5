"""Reading back what was drawn."""

import base64
import io
import re

import numpy as np
import PIL.Image


def decoded(data_url):
    """(height, width) brightness."""
    picture = PIL.Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2])))
    return np.asarray(picture.convert("L"))


def lines(svg_path):
    """The (P, 2) vertices of each part."""
    parts = svg_path.split("M")[1:]
    return [np.array(re.findall(r"([-\d.]+),([-\d.]+)", part), float) for part in parts]
