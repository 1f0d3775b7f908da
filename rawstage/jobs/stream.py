"""`Stream`: one plan for many frames, which follows the camera."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rawstage.core.arrays import Gains, Pixels
from rawstage.core.capture import Capture
from rawstage.core.cfa import GREEN
from rawstage.core.keywords import with_options
from rawstage.core.records import Noise
from rawstage.errors import InputError
from rawstage.files.read.raw import Source
from rawstage.files.read.sources import read_capture
from rawstage.isp.sensor.matching import same_light_path, same_setting
from rawstage.isp.sensor.probing import Probe, probe
from rawstage.jobs.arrays import checked_gains
from rawstage.jobs.preparation import as_shot, open_plan
from rawstage.options import Options
from rawstage.parsing import checked, number, several
from rawstage.pipeline.adjusting import adjusted
from rawstage.pipeline.masters import choose_dark
from rawstage.pipeline.order import Steps, render, steps_for
from rawstage.pipeline.plan import Plan
from rawstage.pipeline.tone_stages import relighting
from rawstage.runtime import forks
from rawstage.runtime.driver import Rendering
from rawstage.settings import build

MAX_DRIFT = 1.5  # stops; past this, the models need their input scaled anew
MAX_GRAIN_DRIFT = 0.15  # stops; past this, the noise is measured anew
EASING = 4  # frames, over which a new noise level comes in
# Balance and exposure are taken again from a frame of which this much more is usable: at any time
# if they came from one with less than ENOUGH, and else only while the camera may be settling.
BETTER = 0.05
ENOUGH = 2 / 3
SETTLING = 8  # frames
NO_BLUR_FOUND = 0.1  # pixels
MOST_PATIENCE = 32  # frames, after which a blur that no frame has shown is looked for again
DARK_CHECK = 16  # frames, after which the darks are held against the pixels again


class _Setup(NamedTuple):
    plan: Plan
    probe: Probe  # of the frame that it was made for
    usable: float  # of the frame that its balance and exposure are from
    held_since: int  # that frame's number


def _lacks_blur(plan: Plan) -> bool:
    blur = plan.detail.blur
    return blur is not None and plan.options.blur is None and blur.middle < NO_BLUR_FOUND


def _news(notes: Sequence[str], said: Sequence[str]) -> list[str]:
    """Those that say more than another figure for the same thing."""
    kinds = {note: re.sub(r"[-+]?\d[\d./]*", "", note) for note in (*notes, *said)}
    return [note for note in notes if kinds[note] not in map(kinds.get, said)]


def _replanned(held: Plan, capture: Capture) -> Plan:
    """With the light as it is held, and the lens unless it has changed. Neither is measured."""
    same_lens = same_light_path(held.capture.metadata, capture.metadata)
    keeps_blur = same_lens and held.detail.blur is not None and not _lacks_blur(held)
    aberration = held.corrections.aberration if same_lens else None
    spared: dict[str, Any] = {"blur": 0, "quality": held.detail.quality} if keeps_blur else {}
    if held.look_choice.name == "camera":
        spared["look"] = "standard"
    if aberration is not None:
        spared["fix_chromatic_aberration"] = False
    plan = open_plan(capture, replace(held.options, **spared))
    if keeps_blur:
        plan = replace(plan, detail=replace(plan.detail, blur=held.detail.blur))
    if aberration is not None:
        plan = replace(plan, corrections=replace(plan.corrections, aberration=aberration))
    return replace(plan, options=held.options, coloring=held.coloring, look_choice=held.look_choice)


def _eased(old: Noise, new: Noise) -> list[Noise | None]:
    steps = np.linspace((old.a, old.b), (new.a, new.b), EASING + 1)[1:]
    return [Noise(tuple(a), tuple(b)) for a, b in steps]


class Stream:
    """Develops frame after frame of one sensor, with steady balance and brightness.

    Automatic balance, exposure and blur are taken from the first frame that is neither black nor
    blown, and then held. Each frame's own levels apply, and the noise is followed as it changes.
    `gains`, `exposure` and `noise` can be read, and set between frames; None undoes a setting.

    Example:
        >>> stream = rawstage.Stream((48, 64), pattern="RGGB", white=1023, depth=8)
        >>> stream.gains = (2, 1, 1.5)
        >>> stream(np.full((48, 64), 100, np.uint16)).shape
        (48, 64, 3)
    """

    # So that a slip such as `stream.gain = 2` is an error.
    __slots__ = (
        *("_size", "_options", "_overrides", "_set", "_setup", "_frames", "_noises"),
        *("_staged", "_levels", "__weakref__"),
    )

    @with_options(Options)
    def __init__(self, shape: Sequence[int], **options: Any) -> None:
        """Check the options. The plan is made when the first frame comes.

        Args:
            shape: The rows and columns of every frame.
        """
        self._size = checked("shape", shape, several(number(1, 1e6, int), 2, 3))[:2]
        self._options = build(Options, options)
        self._overrides = self._options.overrides
        self._setup: _Setup | None = None
        self._frames = 0
        self._noises: list[Noise | None] = [None]  # the present one, then those on the way
        self._set: dict[str, Any] = {}  # options that the caller has overruled
        self._staged: tuple[Plan, Steps] | None = None  # for the last frame
        self._levels: list[Any] = []  # that it holds

    @forks.delayed()
    def __call__(self, frame: Source | Capture, out: Pixels | None = None) -> Pixels:
        """Develop one frame.

        Args:
            frame: Sensor counts [rows, columns], or the bytes of a dump as the options describe it.
                Or what `read` gave, for a frame with an ISO or exposure time of its own.
            out: An earlier result, to fill again in place of a new array.

        Returns:
            [rows, columns, 3], as from `develop`.
        """
        capture = read_capture(frame, self._overrides)
        if capture.size != self._size:
            raise InputError(
                f"the stream takes frames of the shape {self._size}, not {capture.size}"
            )
        rendering = self._rendering_of(capture)
        if out is not None and not (
            out.shape == rendering.shape and out.dtype == rendering.dtype and out.flags.carray
        ):
            raise InputError(
                f"out must be contiguous {np.dtype(rendering.dtype)} of the shape {rendering.shape}"
            )
        return rendering.array(out)

    def _follow(self, capture: Capture) -> Plan:
        """Plans anew where the frame calls for it."""
        setup = self._setup
        if setup is None:
            self._options = as_shot(self._options, capture)
        seen = probe(capture, setup.plan.corrections.saturation if setup else 1)
        self._frames += 1
        if len(self._noises) > 1:
            del self._noises[0]
            self._staged = None
        if setup is None or self._tells_more(setup, seen) or capture.cfa != setup.plan.capture.cfa:
            plan = open_plan(capture, self._options)
            seen = probe(capture, plan.corrections.saturation)
            self._setup = _Setup(plan, seen, seen.usable, self._frames)
            self._noises = [plan.detail.noise]
        elif self._outgrown(setup, capture, seen):
            plan = _replanned(setup.plan, capture)
            self._setup = setup._replace(plan=plan, probe=seen)
            old, new = self._noises[0], plan.detail.noise
            is_stated = capture.metadata.iso != setup.plan.capture.metadata.iso
            self._noises = _eased(old, new) if old and new and not is_stated else [new]
        else:
            return setup.plan
        for note in _news(plan.notes, setup.plan.notes if setup else ()):
            logging.getLogger("rawstage").warning(
                f"frame {self._frames}: {note}" if setup else note
            )
        self._staged = None
        return plan

    def _tells_more(self, setup: _Setup, seen: Probe) -> bool:
        is_open = setup.usable < ENOUGH or self._frames - setup.held_since <= SETTLING
        return is_open and seen.usable > setup.usable + BETTER

    def _outgrown(self, setup: _Setup, capture: Capture, seen: Probe) -> bool:
        plan = setup.plan
        if _lacks_blur(plan) and self._frames % MOST_PATIENCE == 2:
            return True
        shots = plan.capture.metadata, capture.metadata
        if not (same_setting(*shots) and same_light_path(*shots)):
            return True  # another dark or flat may fit
        if self._frames % DARK_CHECK == 0:
            chosen = choose_dark(plan.corrections.offered_darks, capture)
            if _news(chosen.notes, plan.notes):
                return True
        if abs(math.log2(seen.brightness / setup.probe.brightness)) > MAX_DRIFT:
            return True
        is_given = "noise" in self._set or plan.capture.noise_is_given
        is_followed = plan.detail.noise is not None and not is_given and len(self._noises) == 1
        return is_followed and abs(math.log2(seen.grain / setup.probe.grain)) > MAX_GRAIN_DRIFT

    def _rendering_of(self, capture: Capture) -> Rendering:
        """Its stages are set up anew only if something that they hold has changed."""
        plan = self._follow(capture)
        levels = [np.asarray(each).tolist() for each in vars(capture.levels).values()]
        if self._staged is None or levels != self._levels:
            plan = adjusted(plan, capture, self._noises[0], self._set)
            self._staged = plan, steps_for(plan)
            self._levels = levels
            return render(*self._staged)
        plan, steps = self._staged
        plan = replace(plan, capture=replace(plan.capture, pixels=capture.pixels))
        return render(plan, steps._replace(relight=relighting(plan)))

    def _overrule(self, option: str, value: Any) -> None:
        if value is None:
            self._set.pop(option, None)
        else:
            plain = replace(self._options, gray_card=None, gray_region=None, **{option: value})
            self._set[option] = getattr(plain, option)
        self._staged = None

    @property
    def gains(self) -> Gains | None:
        """The white balance, with the least gain at about 1. None before the first frame."""
        if gains := self._set.get("white_balance"):
            return np.divide(gains, min(gains))
        return self._setup.plan.coloring.gains.copy() if self._setup else None

    @gains.setter
    def gains(self, gains: ArrayLike | None) -> None:
        self._overrule("white_balance", None if gains is None else checked_gains(gains).tolist())

    @property
    def exposure(self) -> float | None:
        """In stops, as the option is. None before the first frame."""
        if "exposure" in self._set or self._setup is None:
            return self._set.get("exposure")
        return self._setup.plan.stops

    @exposure.setter
    def exposure(self, stops: float | None) -> None:
        self._overrule("exposure", stops and checked("exposure", stops, number(-20, 20)))

    @property
    def noise(self) -> tuple[float, float] | None:
        """Green's A and B, in counts, as the option has them. None unless a stage needs them."""
        if "noise" in self._set or self._setup is None or self._noises[0] is None:
            return self._set.get("noise")
        counted = self._noises[0].after(self._setup.plan.capture.levels.span)
        return float(counted.a[GREEN]), float(counted.b[GREEN])

    @noise.setter
    def noise(self, noise: float | Sequence[float] | None) -> None:
        self._overrule("noise", noise)
