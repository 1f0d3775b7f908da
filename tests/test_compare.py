import numpy as np
from helpers import flat, photograph, scene

import rawstage
from rawstage.jobs import compare


def test_of_a_large_frame_the_part_with_detail_is_compared(tmp_path, monkeypatch):
    monkeypatch.setattr(compare, "MAX_WHOLE_PIXELS", 10_000)
    monkeypatch.setattr(compare, "WINDOW", 96)
    light = flat(0.1, 240, 336)
    light[144:, 192:288] = scene(96, 96)
    drawn = []
    sheet = compare.sheet
    monkeypatch.setattr(compare, "sheet", lambda *given: drawn.extend(given) or sheet(*given))
    rawstage.compare(photograph(tmp_path / "a.dng", light, "GRBG"), tmp_path / "a.png", crops=4)
    crops, captions = drawn
    assert sorted(captions) == ["192, 144", "192, 192", "240, 144", "240, 192"]
    ours = np.array(crops["rawstage best"], float)
    assert ours.std() > 20
    for each in crops.values():
        assert np.median(np.abs(each - ours)) < 3
