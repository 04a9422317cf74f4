import numpy as np
import pytest

import candy_bio
from candy_bio.baselines import CosineMatcher, FunctionMatcher, WholePicture
from candy_bio.core.errors import InputError


def model_of(study, matcher, **options):
    steps = [WholePicture(), matcher]
    return candy_bio.verify(
        study.root / "protocol", steps, data=study.root / "images", anatomy="crop", **options
    ).model


@pytest.fixture
def model(study, monkeypatch):
    monkeypatch.setattr("candy_bio.models.gallery.BLOCK_SIZE", 4)
    return model_of(study, CosineMatcher())


PICTURES = list(np.random.default_rng(0).uniform(0.1, 1, (11, 16, 16)))
BLANK = np.zeros((16, 16))


def cosines(references, probe):
    return [
        np.vdot(one, probe) / np.linalg.norm(one) / np.linalg.norm(probe) if one.any() else np.nan
        for one in references
    ]


def test_a_gallery_scores_as_its_samples_do_however_it_was_put_together(model, tmp_path):
    samples = [*PICTURES[:2], BLANK, *PICTURES[2:10]]
    whole = model.enrol(samples, names=["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k"])
    whole.save(tmp_path / "gallery")
    loaded = model.load_gallery(tmp_path / "gallery")
    joined = model.enrol(samples[:6]) + model.enrol([]) + model.enrol(samples[6]) + model.enrol(samples[7:])
    for gallery in (whole, loaded, joined):
        np.testing.assert_allclose(model.compare(gallery, PICTURES[10]), cosines(samples, PICTURES[10]), 1e-6)
        assert np.flatnonzero(~gallery.usable).tolist() == [2]
        assert [len(block.rows) for block in gallery.blocks] == [4, 4, 2]
    assert loaded.names == tuple("abcdefghijk")
    assert np.isnan(model.compare(whole, [BLANK, PICTURES[0]])).sum(axis=0).tolist() == [11, 1]


def test_a_matcher_of_the_users_needs_no_stack(study):
    model = model_of(study, FunctionMatcher(lambda r, p: -abs(r - p).sum()))
    paths = [study.image(subject, 0) for subject in range(4)]
    gallery = model.enrol(paths)
    assert gallery.names[model.compare(gallery, study.image(2, 1)).argmax()] == str(paths[2])


def test_another_models_gallery_is_refused(study, model, tmp_path):
    gallery, other = model.enrol(PICTURES), model_of(study, FunctionMatcher(np.vdot))
    gallery.save(tmp_path / "gallery")
    for use in (
        lambda: other.compare(gallery, PICTURES[0]),
        lambda: other.load_gallery(tmp_path / "gallery"),
        lambda: other.enrol(PICTURES) + gallery,
    ):
        with pytest.raises(InputError, match="another model"):
            use()


def test_a_damaged_or_newer_file_is_refused(model, tmp_path, monkeypatch):
    model.enrol(PICTURES[:8]).save(path := tmp_path / "gallery")
    model.enrol(PICTURES[:4], names=["0", "1", "2", "3"]).save(tmp_path / "half")
    whole = path.read_bytes()
    last_block = whole.rindex(b'["list", [["array", "<i8"') - 20
    for damaged in (whole[:last_block], whole[:-1], whole[:-1] + b"?", whole[:25], whole[1:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"damaged or cut short|not a candy-bio gallery"):
            model.load_gallery(path)
    monkeypatch.setattr("candy_bio.models.gallery.FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="upgrade candy-bio"):
        model.load_gallery(tmp_path / "half")
