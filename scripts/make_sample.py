#!/usr/bin/env python3
"""Write the sample DNG: a chart of the patterns that demosaicers find hardest."""

import argparse
from pathlib import Path

import numpy as np
from synthetic.charts import CHARTS, SIDE, color_patches
from synthetic.dng import GAINS, TO_SRGB, mosaic_of, write_dng


def sample_scene() -> np.ndarray:
    """Linear sRGB, two rows of four."""
    tiles = [
        draw() for name, draw in CHARTS.items() if name not in ("noisy shadows", "unequal greens")
    ]
    tiles.append(color_patches((SIDE, SIDE)))
    return np.vstack([np.hstack(tiles[:4]), np.hstack(tiles[4:])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    camera = 0.7 * sample_scene() @ np.linalg.inv(TO_SRGB).T / GAINS
    write_dng(parser.parse_args().file, mosaic_of(camera), make="rawstage", model="Sample chart")


if __name__ == "__main__":
    main()
