"""The colors of the 24-patch ColorChecker."""

import numpy as np

# X-Rite's published CIELAB (D50) values for the ColorChecker Classic made before November 2014.
CLASSIC = {
    "dark skin": (37.99, 13.56, 14.06),
    "light skin": (65.71, 18.13, 17.81),
    "blue sky": (49.93, -4.88, -21.93),
    "foliage": (43.14, -13.10, 21.91),
    "blue flower": (55.11, 8.84, -25.40),
    "bluish green": (70.72, -33.40, -0.20),
    "orange": (62.66, 36.07, 57.10),
    "purplish blue": (40.02, 10.41, -45.96),
    "moderate red": (51.12, 48.24, 16.25),
    "purple": (30.33, 22.98, -21.59),
    "yellow green": (72.53, -23.71, 57.26),
    "orange yellow": (71.94, 19.36, 67.86),
    "blue": (28.78, 14.18, -50.30),
    "green": (55.26, -38.34, 31.37),
    "red": (42.10, 53.38, 28.19),
    "yellow": (81.73, 4.04, 79.82),
    "magenta": (51.94, 49.99, -14.57),
    "cyan": (51.04, -28.63, -28.64),
    "white": (96.54, -0.43, 1.19),
    "neutral 8": (81.26, -0.64, -0.34),
    "neutral 6.5": (66.77, -0.73, -0.50),
    "neutral 5": (50.87, -0.15, -0.27),
    "neutral 3.5": (35.66, -0.42, -1.23),
    "black": (20.46, -0.08, -0.97),
}

CLASSIC_LAB = np.array(list(CLASSIC.values()))
