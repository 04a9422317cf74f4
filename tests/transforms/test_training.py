import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from torch.utils.data import DataLoader, Dataset

import candy_bio
from candy_bio.baselines import CosineMatcher, ReadyMadeRegion, Step, TrainingSet
from candy_bio.database import read_image
from candy_bio.protocols import export_protocol, make_verification_protocol
from candy_bio.runtime.chain import Chain
from candy_bio.runtime.engine import Engine
from candy_bio.transforms.export import export_regions


@pytest.fixture
def protocol(dataset):
    return make_verification_protocol(dataset, split=(50, 25, 25))


def test_a_lazy_step_reads_only_what_it_asks_for(protocol, monkeypatch):
    asked, values = [], Chain.values

    class Learner(Step):
        lazy_fit = True

        def fit(self, X, y):
            assert isinstance(X, TrainingSet) and list(y) == list(X.labels)
            asked.append(X[-1].shape)
            asked.append(sorted(set(X.people)))
            return self

        def apply(self, sample):
            return sample

    monkeypatch.setattr(Chain, "values", lambda self, some: asked.append(len(some)) or values(self, some))
    candy_bio.verify(protocol, [Learner(), CosineMatcher()], workers=1)
    assert asked[:3] == [1, (160, 160), sorted(set(protocol.train["person"]))]


def test_a_run_goes_on_from_its_checkpoint_and_shows_the_loss(protocol, monkeypatch):
    monkeypatch.setattr("candy_bio.baselines.learning.fine_tuning.STEPS_BETWEEN_CHECKS", 2)
    settings, steps = {"network__steps": 4, "network__batch_size": 4, "network__size": 40}, []

    def watch(label, done, total):
        steps.extend([done] * ("fitting network: loss" in label))
        if steps == [1, 2, 3]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        candy_bio.verify(protocol, "cnn", settings=settings, progress=watch, workers=1)
    steps.append("again")
    candy_bio.verify(protocol, "cnn", settings=settings, progress=watch, workers=1)
    steps.append("other margin")
    candy_bio.verify(protocol, "cnn", settings=settings | {"network__margin": 0.1}, progress=watch, workers=1)
    assert steps == [1, 2, 3, "again", 3, 4, "other margin", 1, 2, 3, 4]


def test_the_torch_dataset_has_the_training_people_and_outlives_the_cache(protocol, tmp_path):
    regions = candy_bio.region_dataset(protocol, size=224, progress=lambda *_: None)
    shutil.rmtree(tmp_path / "cache")
    images, labels = next(iter(DataLoader(pickle.loads(pickle.dumps(regions)), batch_size=12)))
    assert isinstance(regions, Dataset) and images.shape == (12, 1, 224, 224)
    assert regions.classes[labels].tolist() == protocol.train["subject_id"].tolist()
    expected = ReadyMadeRegion(size=224).transform([protocol.train["source"].iloc[5].load()])
    np.testing.assert_array_equal(images[5], expected)
    train, validation = regions.split(0.25)
    assert (len(train), len(validation)) == (9, 3)
    assert sorted(train.people + validation.people) == sorted(set(protocol.train["person"]))


def test_people_whom_dev_lends_are_named_and_leave_its_trials(dataset):
    with pytest.warns(UserWarning, match="2 of dev's 4 people train"):
        regions = candy_bio.region_dataset(make_verification_protocol(dataset, split=(0, 50, 50)))
    judged = candy_bio.verify(regions.protocol, [CosineMatcher()], workers=1).scores("dev")
    assert not set(judged["probe_subject_id"].astype(str)) & set(regions.classes)


def test_regions_are_written_with_their_table(protocol, cli, tmp_path):
    export_protocol(protocol, tmp_path / "protocol")
    broken, copied = protocol.train["key"].iloc[:2]
    (tmp_path / "images" / broken).write_text("broken")
    shutil.copy(protocol.groups["eval"].probes["source"].iloc[0].path, tmp_path / "images" / copied)
    command = "regions", "protocol", "--data", "images", "-o", "out", "--size", 224, "--bits", 16
    result = cli(*command)
    assert result.returncode == 0 and "2 samples left out" in result.stdout
    table = pd.read_csv(tmp_path / "out/regions.csv", keep_default_na=False)
    assert table["key"][table["path"] == ""].tolist() == [broken, copied]
    assert table.groupby("person")["group"].nunique().max() == 1
    assert set(table["group"]) == {"train", "validation", "dev", "eval"}
    row = table.iloc[-1]
    (region,) = ReadyMadeRegion(size=224).transform([read_image(tmp_path / "images" / row["key"])])
    np.testing.assert_allclose(
        read_image(tmp_path / "out" / row["path"]) / 65535, np.asarray(region), atol=1e-5
    )
    np.testing.assert_array_equal(read_image(tmp_path / "out" / row["mask"]) > 0, region.mask)
    assert "already exists" in cli(*command).stderr


def test_names_from_the_data_stay_inside_the_folder_and_stay_text(dataset, tmp_path):
    catalogue = dataset.catalogue.assign(person="=../../" + dataset.catalogue["person"])
    with Engine(1) as engine:
        table = export_regions(
            make_verification_protocol(catalogue, anatomy="crop"), tmp_path / "out", engine
        )
    assert all(path.count("/") == 2 and (tmp_path / "out" / path).is_file() for path in table["path"])
    assert pd.read_csv(tmp_path / "out/regions.csv")["person"].str.startswith("'=").all()
