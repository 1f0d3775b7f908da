"""What most frames of a night show, and where one of them departs from that."""

from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Floats, Mask
from rawstage.core.estimation import robust_sigma
from rawstage.core.regions import Region, Size
from rawstage.multiframe.filters import box, largest_nearby, smoothed

FEWEST_VOTERS, MOST_VOTERS = 5, 9  # frames whose median is taken
SIGMAS = 4.5
# With the seeing, a star may also differ by these shares of its light at a pixel, and nearby.
SEEING, SEEING_NEARBY = 1.0, 0.35
NARROW = 1.2  # a star of a smaller sigma differs more, by where it falls on the samples
WIDE = box(7)  # over which a faint trail shows
LAG = 8  # pixels, at which the noise of two is unrelated
LEAST_NOISE = 1e-6


def _noise(plane: Floats) -> float:
    steps = plane[::4, LAG::3] - plane[::4, :-LAG:3]
    return max(robust_sigma(steps) / 2**0.5, LEAST_NOISE)


class _Usual(NamedTuple):
    """What is known of a region of the median, and so is the same for every frame."""

    floor: Floats  # the sky under the stars
    stars: Floats  # by how much they may differ
    level: Floats  # of the light, and at least the sky's
    sky: float
    noise: float
    wide_noise: float


class Consensus:
    """The median brightness of a few frames, in the first one's geometry and exposure.

    Of an even number it is the lower one, since what crosses a night sky adds light.
    """

    halo = 12

    def __init__(self, size: Size, star_width: float, voters: int) -> None:
        self.lowest = np.full(((voters + 1) // 2, *size), np.inf, np.float32)
        self.votes = np.zeros(size, np.uint8)
        self.reach = max(int(np.ceil(1.5 * star_width)), len(WIDE) // 2)
        self.nearby = SEEING_NEARBY * max(NARROW / star_width, 1) ** 2
        self.known: dict[Region, _Usual] = {}

    def vote(self, region: Region, gray: Floats, seen: Mask) -> None:
        self.votes[region.slices] += seen
        gray = np.where(seen, gray, np.inf)
        for ranked in self.lowest[:, *region.slices]:
            ranked[:], gray = np.minimum(ranked, gray), np.maximum(ranked, gray)

    def close(self) -> None:
        """After the last vote."""
        self.median = self.lowest[0].copy()
        for rank in range(1, len(self.lowest)):
            np.copyto(self.median, self.lowest[rank], where=self.votes > 2 * rank)
        del self.lowest, self.votes

    def _usual(self, median: Floats) -> _Usual:
        soft = smoothed(median, box(3))
        floor = -largest_nearby(-soft, self.reach + 1)
        stars = SEEING * (soft - floor) + self.nearby * (largest_nearby(median, self.reach) - floor)
        # Noise alone makes some contrast.
        stars = (stars - np.median(stars[::4, ::4])).clip(0)
        sky = max(float(np.median(soft[::4, ::4])), 0)
        noises = _noise(median), _noise(smoothed(median, WIDE))
        return _Usual(floor, stars, soft.clip(sky), sky, *noises)

    def outliers_and_stars(
        self, region: Region, gray: Floats, seen: Mask, a: float, b: float
    ) -> tuple[Mask, Mask]:
        """Outliers are specks, and wider things that are too faint to tell by one pixel.

        The noise is measured here. Its variance a · x + b tells only how it grows with the light.
        """
        median = self.median[region.slices]
        usual = self.known.get(region)
        if usual is None and np.isfinite(median).all():
            usual = self.known[region] = self._usual(median)
        elif usual is None:  # every voter clipped somewhere
            median = np.where(np.isfinite(median), median, gray)
            usual = self._usual(median)
        gray = gray if seen.all() else np.where(seen, gray, median)
        b += LEAST_NOISE**2
        sigmas = np.sqrt((a * usual.level + b) * (SIGMAS**2 / (a * usual.sky + b)))
        difference = gray - median
        noise = np.float32(np.hypot(_noise(gray), usual.noise))
        starry = largest_nearby(usual.stars > noise, 1)
        allowed = noise * sigmas
        departs = np.abs(difference) > allowed + usual.stars
        # Plain sky is no outlier: hot pixels may have met in most of the voters.
        specks = largest_nearby(departs & (np.abs(gray - usual.floor) > allowed), 1)

        difference[largest_nearby(departs, 1)] = 0
        wide = smoothed(difference, WIDE)
        noise = np.float32(np.hypot(_noise(smoothed(gray, WIDE)), usual.wide_noise))
        wide -= np.median(wide[::4, ::4])
        trails = largest_nearby(np.abs(wide) > noise * sigmas + usual.stars / 2, 3)
        return specks | trails, starry
