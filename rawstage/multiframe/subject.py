"""Registers frames on a subject in an empty sky, such as a planet, a comet or a small nebula.

`register` lets each part of a picture vote, so there the sky's noise would outvote the subject.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from rawstage.core.arrays import Floats
from rawstage.multiframe.filters import HALF_SIZE_TAPS, box, convolved, smoothed
from rawstage.multiframe.motion import Motion, grid, warped
from rawstage.multiframe.registration import HALVING, correlated
from rawstage.multiframe.sky import Sky

SURROUND = box(9)  # detail is what stands out from this
MIN_SIDE = 64  # of a frame, in pixels
NARROWEST = 24  # no level of the pyramid has a shorter side
LEAST_SIGMA = 1e-5
MAX_TEXTURE = 0.35  # of an empty sky's detail, over a pixel's noise; white noise gives 0.13
MAX_COARSE = 0.8  # of its detail at a quarter of the size, over that; white noise gives 0.4
MAX_SPAN = 0.87  # of the width or the height, that a subject may take
NOISE_SIGMAS = 3  # detail up to this is dropped
SUBJECT_SIGMAS, SPAN_SIGMAS = 7, 5  # for a subject to be seen, and for a part of it
FULL_VOTE = 5  # sigmas of detail, from which more contrast counts for no more
DOUBT = 1.25  # how many times less the misfit must be, for a turn or a warp to be believed
LEAST_MISFIT = 0.01  # and how much less again, for a warp
LEAST_FLIPS = (0.01, 0.04)  # and for a half turn: by the detail, and by the coarser votes
LARGE = 0.04  # of the frame: with so much detail, a warp has the benefit of the doubt
MAX_MISFIT = 0.9  # unrelated pictures have 1


class _Level(NamedTuple):
    detail: Floats  # in sigmas, without what may be noise
    sigma: float

    @classmethod
    def of(cls, plane: Floats, sky: float = 0.25) -> "_Level":
        """Its quietest `sky` share gives the noise. The rim, which a gradient would fill, is 0."""
        rim = len(SURROUND) // 2
        detail = plane[rim:-rim, rim:-rim] - convolved(plane[None], SURROUND)[0]
        step = max(min(detail.shape) // 200, 1)
        quiet = np.quantile(np.abs(detail[::step, ::step]), sky)
        sigma = max(float(quiet / special.ndtri((1 + sky) / 2)), LEAST_SIGMA)
        detail /= sigma
        return cls(np.pad(detail - detail.clip(-NOISE_SIGMAS, NOISE_SIGMAS), rim), sigma)


def _pyramid(gray: Floats) -> list[Floats]:
    planes = [gray]
    while min(planes[-1].shape) >= 2 * NARROWEST:
        planes.append(smoothed(planes[-1], HALVING))
    return planes


def is_mostly_empty(sky: Sky) -> bool:
    """Whether most of it has no fine detail but its noise, and there is no landscape under that."""
    detail, sigma = _Level.of(smoothed(sky.gray, HALF_SIZE_TAPS), sky=0.5)
    seen = np.abs(detail) > SPAN_SIGMAS - NOISE_SIGMAS
    span = max(seen.any(0).mean(), seen.any(1).mean())
    return bool(sigma <= max(MAX_TEXTURE * sky.noise, LEAST_SIGMA) and span < MAX_SPAN)


def _votes(detail: Floats) -> Floats:
    """Limited, so that a faint tail counts beside a bright core."""
    return np.tanh(detail / FULL_VOTE)


class Subject(NamedTuple):
    """The first frame's, at the level of a pyramid that tells its place best."""

    detail: Floats
    depth: int
    coarser: Floats  # the next level, where a faint tail or halo shows which way is up

    @classmethod
    def of(cls, gray: Floats) -> "Subject | None":
        """Of a smooth picture. None if there is coarse detail all over it."""
        planes = _pyramid(gray)
        levels = list(map(_Level.of, planes))
        # With its rim, which is most of the sky that a small frame has.
        coarse = np.pad(planes[:3][-1], len(SURROUND) // 2, "reflect", reflect_type="odd")
        if _Level.of(coarse).sigma > max(MAX_COARSE * levels[0].sigma, LEAST_SIGMA):
            return None
        details = [each.detail for each in levels]
        found = map(cls, details, range(len(details)), [*details[1:], details[-1]])
        return max(found, key=lambda each: each.is_seen * np.sum(each.detail**2) / 4**each.depth)

    @property
    def is_seen(self) -> bool:
        return bool(self.detail.max() > SUBJECT_SIGMAS - NOISE_SIGMAS)

    def _places(self, rows: NDArray[Any], columns: NDArray[Any]) -> Floats:
        """From this level's pixels to the picture's."""
        return (np.array(np.broadcast_arrays(rows, columns)) + 0.5) * 2**self.depth - 0.5

    def _simplified(self, detail: Floats, motion: Motion) -> tuple[Motion, Motion]:
        """The shift, and the rigid motion, that are nearest to this one on the subject."""
        places = self._places(*np.nonzero(detail))
        weights = _votes(detail[detail != 0]) ** 2
        middle = complex(*np.subtract(motion.size, 1)) / 2
        own, moved = (each[0] + 1j * each[1] - middle for each in (places, motion(*places)))
        start, end = (np.average(each, weights=weights) for each in (own, moved))
        turn = np.exp(1j * np.angle(np.sum(weights * (moved - end) * np.conj(own - start))))
        shifted, rigid = (Motion.rigid(motion.size, end - each * start, each) for each in (1, turn))
        return shifted, rigid

    def _misfit(self, detail: Floats, motion: Motion) -> float:
        places = (motion(*self._places(*grid(detail.shape))) + 0.5) / 2**self.depth - 0.5
        ours, theirs = _votes(warped(self.detail[None], places)[0]), _votes(detail)
        return 1 - float(2 * np.sum(ours * theirs) / (np.sum(ours**2 + theirs**2) + 1e-9))

    def motion_of(self, gray: Floats, register: Callable[[bool], Motion]) -> Motion | None:
        """The simplest that fits, of a shift and what `register` finds. None if none does.

        `register` is told whether to turn the frame over first, as after a meridian flip.
        """
        size = gray.shape[0], gray.shape[1]
        if not self.is_seen:
            return Motion.none(size)
        # Halving drops odd rows and columns, which lie on the other side after a turn.
        both = [
            [_Level.of(plane).detail for plane in _pyramid(each)[self.depth :][:2]]
            for each in (gray, gray[::-1, ::-1])
        ]
        found = [
            [correlated(self.detail, own[0]), correlated(_votes(self.coarser), _votes(own[-1]))]
            for own in both
        ]
        upright, turned = (np.array([1 - likeness for _, likeness in each]) for each in found)
        flipped = bool(np.any(turned + LEAST_FLIPS < upright / 2))
        detail, shift = both[flipped][0], found[flipped][0][0]
        if not detail.any():
            return None
        full = register(flipped)
        shifted, rigid = self._simplified(detail, full)
        motion, misfit = None, np.inf
        # Far from a small subject, a turn or a warp that it hardly shows would be far off.
        is_large = np.count_nonzero(self.detail) > LARGE * self.detail.size
        for rival, doubt, least in (
            (Motion.rigid(size, complex(*shift) * 2**self.depth), 1, 0),
            (shifted, 1, 0),
            (rigid, DOUBT, 0),
            (full, 1 / DOUBT, 0) if is_large else (full, DOUBT, LEAST_MISFIT),
        ):
            if doubt * (own := self._misfit(detail, rival)) + least < misfit:
                motion, misfit = rival, own
        if motion is None or misfit > MAX_MISFIT:
            return None
        return motion.turned_over() if flipped else motion
