import json
import pickle
from dataclasses import replace

import cv2
import numpy as np

from candy_bio.reports import load_runs, save_runs

SCALED = """
class Scaled(RegionStep):
    def find(self, image):
        return [Region(image, np.tri(16, dtype=bool), 2.0 if image[0, 0] == 0 else 1.0)]
pipeline = make_pipeline(Scaled(), FunctionTransformer(lambda X: X - X.mean()), CosineMatcher())
"""


def test_a_run_notes_odd_regions_and_can_show_them_afterwards(study):
    odd = cv2.imread(str(study.image(2, 1)), 0)
    odd[0, 0] = 0
    cv2.imwrite(str(study.image(2, 1)), odd)
    study.image(5, 2).write_text("not a picture")
    study.write_pipeline(SCALED)
    run = study.verify()
    assert "1 of 8 subjects disagree in scale, by up to 2.0 times" in run.notes[0]
    for one in (replace(run, pipeline="other"), pickle.loads(pickle.dumps(run))):
        shown = one.regions()
        assert [key for key, _ in shown[:3]] == ["5_2.png", "2_0.png", "2_1.png"]
        assert (len(shown), shown[0][1].picture is None, shown[2][1][0].size_in_picture) == (24, True, 2)
        np.testing.assert_allclose(shown[2][1][0], odd / odd.max(), atol=1e-6)
    folder = save_runs(run, study.root / "run")
    assert "regions" not in json.loads((folder / "results.json").read_text())["runs"][0]
    assert load_runs(folder)[0].regions is None
