import pickle
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import xarray as xr
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import candy_bio
from candy_bio import AcquisitionError, InputError, transform
from candy_bio.baselines import (
    Clahe,
    CosineMatcher,
    MaximumCurvature,
    MiuraMatcher,
    ReadyMadeRegion,
    Step,
    WholePicture,
    load_pipeline,
)
from candy_bio.core.errors import StepError
from candy_bio.database import Candy, open_samples, read_image, save_samples, values_of
from candy_bio.imaging.intensity import normalise
from candy_bio.protocols import make_verification_protocol
from candy_bio.reports import save_runs


def flat(X):
    return np.asarray(X)[:, ::8, ::8].reshape(len(X), -1)


def scores(data, pipeline):
    run = candy_bio.verify(make_verification_protocol(data), pipeline, workers=1, criterion="eer")
    return run.scores("eval")["score"].to_numpy()


def pictures(dataset):
    return [normalise(read_image(source.path)) for source in dataset.catalogue["source"]]


def test_one_picture_is_read_for_the_shape_and_the_others_when_they_are_asked_for(dataset, reads):
    regions = transform(ReadyMadeRegion(), dataset.samples())
    chosen = regions.sel(person="c").sel(shot=[1, 3])
    assert dict(chosen.image.sizes) == {"sample": 2, "y": 160, "x": 160} and reads.total() == 1
    assert chosen.compute().failure.values.tolist() == ["", ""]
    assert sorted(Path(path).name for path in reads.elements()) == ["a_1.png", "c_1.png", "c_3.png"]


@pytest.mark.parametrize("name", ["ridge", "mc", "sift"])
def test_the_results_are_those_of_the_steps_on_a_list(dataset, name):
    expected = load_pipeline(name, "crop").transform(pictures(dataset)[:4])
    templates = transform(name, dataset.samples().isel(sample=slice(4)))
    np.testing.assert_equal(values_of(templates), expected)
    np.testing.assert_equal(values_of(templates.compute()), expected)


def test_our_steps_pass_a_sampleset_on_and_share_the_cache_of_a_run(dataset, reads, monkeypatch):
    scores(dataset, "mc")
    reads.clear()
    monkeypatch.setattr(MaximumCurvature, "extract", None)
    keys = make_verification_protocol(dataset).groups["eval"].probes["key"]
    templates = load_pipeline("mc", "crop").transform(dataset.samples().sel(key=list(keys)))
    assert templates.image.values.any() and templates.key.values.tolist() == list(keys) and not reads


def test_a_matchers_pipeline_gets_the_region_step_and_loose_steps_do_not(dataset):
    assert transform([Clahe(), MiuraMatcher()], dataset).sizes["x"] == 160
    assert transform([Clahe()], dataset).sizes["x"] == 64


def test_a_users_steps_give_vectors(dataset):
    steps = make_pipeline(FunctionTransformer(flat), PCA(3))
    with pytest.raises(InputError, match='step "pca" learns from data and has not been fitted'):
        transform(steps, dataset)
    expected = steps.fit(np.array(pictures(dataset))).transform(np.array(pictures(dataset)))
    vectors = transform(steps, dataset).template
    assert vectors.dims == ("sample", "feature")
    np.testing.assert_allclose(vectors.groupby("person").mean()[1], expected[3:6].mean(axis=0), atol=1e-5)


def test_a_hand_has_parts_and_a_run_fuses_them():
    samples = Candy(subjects=4).samples().sel(role="vein", camera="left", hand="right", wavelength=850)
    regions = transform(load_pipeline("mc", "hand")[:1], samples)
    assert regions.image.dims == ("sample", "part", "y", "x")
    assert regions.part.values.tolist() == ["index", "middle", "ring"]
    expected = load_pipeline("mc", "hand")[0].transform([samples.image[7].values])
    np.testing.assert_array_equal(regions.image.sel(part="ring")[7], expected[2])
    assert len(values_of(regions.isel(sample=[7]).sel(part=["index", "ring"]))) == 2
    direct, ready = (candy_bio.verify("P5", "mc", data=data) for data in (samples, regions))
    np.testing.assert_array_equal(ready.scores("eval")["score"], direct.scores("eval")["score"])
    assert ready.result("hand").groups["eval"] == direct.result("hand").groups["eval"]


@pytest.mark.parametrize("saved", [False, True])
def test_a_failure_is_labelled_and_a_run_counts_it(dataset, tmp_path, saved):
    broken = make_verification_protocol(dataset).groups["eval"].probes["key"].iloc[0]
    (tmp_path / "images" / broken).write_text("broken")
    regions = transform(ReadyMadeRegion(), dataset)
    if saved:
        regions.to_netcdf(tmp_path / "regions.nc")
        regions = open_samples(tmp_path / "regions.nc")
    failed = regions.isel(sample=(regions.failure != "").values)
    assert failed.key.values.tolist() == [broken] and "not a readable" in failed.failure.values[0]
    assert failed.image.isnull().all() and not failed["mask"].any()
    with pytest.raises(AcquisitionError, match=broken):
        values_of(regions)
    np.testing.assert_array_equal(scores(regions, "mc"), expected := scores(dataset, "mc"))
    assert np.isnan(expected).any()


@pytest.mark.parametrize(("name", "steps"), [("ridge", 1), ("ridge", 2), ("mc", 2), ("sift", 2)])
def test_saved_regions_and_templates_give_the_scores_of_the_pictures(dataset, tmp_path, name, steps):
    expected, pipeline = scores(dataset, name), load_pipeline(name, "crop")
    save_samples(transform(pipeline[:steps], dataset), tmp_path / "kept.nc")
    for path in (tmp_path / "images").iterdir():
        path.unlink()
    np.testing.assert_array_equal(scores(tmp_path / "kept.nc", name), expected)
    np.testing.assert_array_equal(scores(open_samples(tmp_path / "kept.nc"), pipeline[steps:]), expected)


def test_changes_to_regions_count(dataset):
    regions = transform(ReadyMadeRegion(), dataset)
    cut = FunctionTransformer(lambda X: np.asarray(X)[:, :80])
    expected = scores(dataset, [cut, CosineMatcher()])
    np.testing.assert_array_equal(scores(regions.isel(y=slice(80)), [CosineMatcher()]), expected)


def test_changed_pictures_still_get_their_regions_found(dataset):
    expected = scores(dataset, [Clahe(), ReadyMadeRegion(), MaximumCurvature(), MiuraMatcher()])
    enhanced = Clahe().transform(dataset.samples())
    np.testing.assert_array_equal(scores(enhanced, [MaximumCurvature(), MiuraMatcher()]), expected)


def test_vectors_from_elsewhere_are_templates():
    vectors = np.repeat(np.eye(8), 3, axis=0) + np.random.default_rng(0).normal(0, 0.01, (24, 8))
    coordinates = {"person": ("sample", np.repeat(list("abcdefgh"), 3)), "anatomy": "crop"}
    found = scores(xr.Dataset({"template": (("sample", "feature"), vectors)}, coordinates), [CosineMatcher()])
    assert set(found.round().astype(int)) == {0, 1}


def test_no_step_is_applied_twice_or_reported_with_settings_that_it_did_not_have(dataset):
    templates = transform([MaximumCurvature(sigma=3), MiuraMatcher()], dataset)
    with pytest.raises(InputError, match=r"been through MaximumCurvature\(.*sigma=3"):
        scores(templates, "mc")
    with pytest.raises(InputError, match="takes regions, and the samples are templates"):
        scores(templates, "ridge")


def test_results_of_several_shapes_are_kept_whole(dataset, tmp_path):
    class Longer(Step):
        def apply(self, sample):
            return np.ones(2 + (sample.shape[0] == 50))

    cv2.imwrite(str(tmp_path / "images" / "a_2.png"), np.tri(50, dtype=np.uint8))
    assert [value.shape[0] for value in transform(WholePicture(), dataset).template.values[:3]] == [
        64,
        50,
        64,
    ]
    changed = dataset.samples() * 2  # its sizes are hidden by the padding
    with pytest.raises(StepError, match="ragged=True"):
        transform(Longer(), changed).compute()
    assert list(map(len, transform(Longer(), changed, ragged=True).template.values[:3])) == [2, 3, 2]


def test_a_lazy_result_can_go_to_another_process(dataset):
    regions = transform(ReadyMadeRegion(), dataset).sel(person="b")
    xr.testing.assert_equal(pickle.loads(pickle.dumps(regions)).compute(), regions.compute())


@pytest.mark.parametrize(
    "choose",
    [
        lambda samples: samples,
        lambda samples: samples.sel(person=list("abcdefgh")).copy(deep=True).assign_coords(site=1),
        lambda samples: xr.concat([samples.sel(shot=[1, 2]), samples.sel(shot=3)], "sample").sortby("key"),
        lambda samples: pickle.loads(pickle.dumps(samples)).isel(sample=slice(None, None, 1)),
    ],
)
def test_unchanged_pixels_cost_one_read_and_none_the_next_time(dataset, reads, choose):
    found = scores(choose(dataset.samples()), "mc")
    assert set(reads.values()) == {1}
    reads.clear()
    np.testing.assert_array_equal(scores(dataset, "mc"), found)
    assert not reads


def test_a_runs_fitted_steps_transform_and_a_model_of_templates_takes_only_those(dataset, tmp_path):
    protocol = make_verification_protocol(dataset, split=(50, 25, 25))
    run = candy_bio.verify(protocol, [FunctionTransformer(flat), PCA(3), CosineMatcher()], workers=1)
    vectors, trial = transform(run.model, dataset), run.scores("eval").iloc[0]
    pair = [vectors.sel(key=trial[key]) for key in ("bio_ref_key", "probe_key")]
    assert CosineMatcher().compare(*map(values_of, pair)).item() == pytest.approx(trial["score"], abs=1e-5)
    with pytest.raises(InputError, match="leak"):
        scores(vectors.compute(), [CosineMatcher()])
    others = vectors.isel(sample=~np.isin(vectors.person, protocol.train["person"]))
    save_runs(candy_bio.verify(make_verification_protocol(others), [CosineMatcher()]), tmp_path / "run")
    model = candy_bio.load_model(tmp_path / "run")
    assert model.compare(*pair).item() == pytest.approx(trial["score"], abs=1e-5)
    with pytest.raises(InputError, match="ready-made"):
        model.compare(*pictures(dataset)[:2])


def test_a_protocol_built_by_hand_may_hold_sources_that_only_load_and_fingerprint(dataset):
    protocol = make_verification_protocol(dataset, split=(0, 100, 0))
    dev = protocol.groups["dev"]
    references, probes = (
        rows.assign(source=[SimpleNamespace(load=s.load, fingerprint=s.fingerprint) for s in rows["source"]])
        for rows in (dev.references, dev.probes)
    )
    own = replace(protocol, groups={"dev": replace(dev, references=references, probes=probes)})
    found, expected = (candy_bio.verify(one, [CosineMatcher()]).scores("dev") for one in (own, protocol))
    np.testing.assert_array_equal(found["score"], expected["score"])
