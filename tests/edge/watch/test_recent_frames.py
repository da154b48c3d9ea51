import numpy as np
from PIL import Image

from zsl_edge.setup_page.frames import MOST_KEPT, RecentFrames
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.part import Part
from zsl_runtime.media.decode import PictureInfo
from zsl_runtime.pipeline.rows import Candidate, Row

DAY, NIGHT, INFRARED = (150, 120, 60), (20, 25, 40), (120, 120, 120)


class Camera:
    """Its frames' vectors lie around one direction for each light."""

    def __init__(self):
        self.recent, self.pictures, self._random = RecentFrames(16), 0, np.random.default_rng(0)

    def see(self, name, light=DAY, spread=0.05, score=0.99, label="shut", **fields):
        def picture():
            self.pictures += 1
            return Image.new("RGB", (48, 32), light)

        vector = np.eye(64)[[DAY, NIGHT, INFRARED].index(light)] + self._random.normal(0, spread, 64)
        origin, unit = Origin("door", 0, name), (vector / np.linalg.norm(vector)).astype(np.float32)
        row = Row(
            **vars(origin), status="ok", label=label, score=score, fit=1, top=(Candidate(label, score),)
        )
        self.recent.add(Part(origin, unit, info=PictureInfo((48, 32)), frame=picture, **fields), row)

    @property
    def kept(self):
        return [frame.captured for frame in self.recent.kept]


def test_a_busy_day_leaves_the_night_the_doubtful_and_the_rare_and_costs_few_pictures():
    camera = Camera()
    for number in range(30):
        camera.see("day", spread=0.08)
        camera.see("night", [NIGHT, INFRARED][number % 2], spread=0.03)
    camera.see("doubtful", score=0.55)
    camera.see("rare", label="open")
    for _ in range(500):
        camera.see("day", spread=0.08)
    assert len(camera.kept) == MOST_KEPT and {"doubtful", "rare"} < set(camera.kept)
    assert sum(frame.is_night for frame in camera.recent.kept) == camera.kept.count("night") == MOST_KEPT // 2
    assert camera.pictures < 80


def test_a_still_scene_is_kept_once_and_a_blank_one_never():
    camera = Camera()
    for name in ("first", "second"):
        camera.see(name, spread=0.005)
    camera.see("black", NIGHT, is_blank=True)
    assert camera.kept == ["first"] and camera.recent.now().captured == "black"


def test_old_frames_give_way_to_new_ones(monkeypatch):
    camera = Camera()
    for week, name in enumerate(["old", "new"]):
        monkeypatch.setattr("time.monotonic", lambda: week * 7 * 24 * 3600)  # noqa: B023
        for _ in range(MOST_KEPT):
            camera.see(name)
    assert set(camera.kept) == {"new"}
