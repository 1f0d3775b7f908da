"""How an RGGB cell maps onto a demosaicing model's planes."""

MEASURED = (0, 1, 1, 2)  # the color at each site
MISSING = ((1, 2), (0, 2), (0, 2), (0, 1))

# For each site, the state planes that hold its red, green and blue.
RGB_PLANES = tuple(
    tuple(
        site if color == MEASURED[site] else 4 + 2 * site + missing.index(color)
        for color in range(3)
    )
    for site, missing in enumerate(MISSING)
)
