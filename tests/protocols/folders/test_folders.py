import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.database import ImageFile
from candy_bio.protocols import export_protocol, pad_protocols, verification_protocols
from candy_bio.protocols.model import listed_pairs

HEADER = "path,subject_id,template_id\n"
ENROL, PROBE, MATCH = "dev/for_enrolling.csv", "dev/for_probing.csv", "dev/for_matching.csv"
LISTS = {
    ENROL: HEADER + "a/1.png,a,t0\nb/1.png,b,t1\n",
    PROBE: HEADER + "a/2.png,a,t0\nb/2.png,b,t1\n",
    "eval/for_enrolling.csv": HEADER + "c/1.png,c,t0\né/1.png,d,t1\n",
    "eval/for_probing.csv": HEADER + "c/2.png,c,t0\né/2.png,d,t1\n",
}
PAIRS = "enroll_template_id,probe_template_id\n"
PAD = {
    "train.csv": "filename,subject,attack_type\na/1,a,\na/2,a,print\n",
    "eval.csv": "key,subject,attack_type,path,level\nk,b,Bona Fide,b/1.png,\nk,b,glove,b/2.png,B\n",
}


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for person in "abcé":
        Path("data", person).mkdir(parents=True)
        for shot in "123":
            Path("data", person, f"{shot}.png").touch()
    return tmp_path / "data"


def write(lists):
    for name, text in lists.items():
        if text is not None:
            Path("mine", name).parent.mkdir(parents=True, exist_ok=True)
            Path("mine", name).write_text(text, encoding="utf-8")


def read(changes=None, **options):
    write(LISTS | (changes or {}))
    return verification_protocols("mine", **{"data": "data", "anatomy": "finger"} | options)[0]


def test_dev_and_eval_may_reuse_template_ids_and_keys(data):
    keyed = {
        name: text.replace("_id\n", "_id,key\n").replace("t0\n", "t0,k\n").replace("t1\n", "t1,k\n")
        for name, text in LISTS.items()
    }
    protocol = read(keyed)
    export_protocol(protocol, "again")
    for one in (protocol, *verification_protocols("again")):
        references = [trials.references.iloc[0] for trials in one.groups.values()]
        assert [(row["template_id"], row["key"]) for row in references] == [("t0", "k")] * 2
        assert [row["source"] for row in references] == [ImageFile(f"{data}/{p}/1.png") for p in "ac"]
        assert (one.pipeline, one.anatomy, one.origin.simulated) == ("ridge", "finger", False)


def test_each_group_has_its_own_list_of_trials_and_templates_may_hold_several_images():
    protocol = read(
        {"eval/for_matching.csv": PAIRS + "t0,t0\nt1,t0\n", ENROL: LISTS[ENROL] + "a/3.png,a,t0\n"}
    )
    assert protocol.groups["dev"].pairs is None and len(protocol.groups["dev"].references) == 3
    assert protocol.groups["eval"].pairs.to_dict("list") == {"reference": ["t0", "t1"], "probe": ["t0", "t0"]}


def test_a_list_saved_by_a_spreadsheet_on_windows(data):
    saved = "\ufeffMy list;;\r\nPath;Subject ID;Template ID\r\n.\\C\\1.PNG;c;t0\r\n;;\r\né\\1;d;t1\r\n"
    references = (
        read({"eval/for_enrolling.csv": unicodedata.normalize("NFD", saved)}).groups["eval"].references
    )
    assert [source.path for source in references["source"]] == [f"{data}/c/1.png", f"{data}/é/1.png"]


@pytest.mark.parametrize(
    "spelling", ["a/1.png", "./a//1.png", "b/../a/1.png", "A\\1", "{}/a/1.png", "link/1.png"]
)
def test_one_image_enrolled_and_probed_is_refused_however_it_is_spelt(data, spelling):
    (data / "link").symlink_to("a")
    with pytest.raises(InputError, match=r"a/1\.png is both enrolled .* and probed"):
        read({PROBE: HEADER + f"{spelling.format(data)},a,p0\nb/2.png,b,p1\n"})


@pytest.mark.parametrize("listed", [False, True])
def test_the_same_images_all_against_all_run_without_their_self_comparisons(listed):
    names = [person + shot for person in "ab" for shot in "123"]
    everything = HEADER + "".join(f"{name[0]}/{name[1]}.png,{name[0]},{name}\n" for name in names)
    pairs = PAIRS + "".join(f"{a},{b}\n" for a in names for b in names) if listed else None
    protocol = read({ENROL: everything, PROBE: everything.replace(".png", ""), MATCH: pairs})
    (again,) = verification_protocols(protocol)
    for one in (protocol, again):
        dev = one.groups["dev"]
        assert sorted(listed_pairs(dev).to_numpy().tolist()) == [
            [a, b] for a in names for b in names if a != b
        ]
        assert (dev.pairs is not None) == listed
        assert dev.self_comparisons == 6 and one.groups["eval"].pairs is None
        assert len(one.notes) == 1 and "6 comparisons of an image with itself are left out" in one.notes[0]


def test_a_probe_never_meets_the_template_that_holds_it():
    references = HEADER + "a/1.png,a,a\na/2.png,a,a\nb/1.png,b,b\n"
    probes = HEADER + "a/1.png,a,p1\na/2.png,a,p2\nb/1.png,b,p3\n"
    pairs = listed_pairs(read({ENROL: references, PROBE: probes + "a/3.png,a,p4\n"}).groups["dev"])
    assert set(pairs["reference"] + pairs["probe"]) == {"bp1", "bp2", "ap3", "ap4", "bp4"}
    with pytest.raises(InputError, match="no mated trial but those of an image with itself"):
        read({ENROL: references, PROBE: probes})


def test_a_subject_is_one_however_its_accents_are_encoded():
    lists = {ENROL: LISTS[ENROL].replace(",a,", ",e\u0301,"), PROBE: LISTS[PROBE].replace(",a,", ",é,")}
    dev = read(lists).groups["dev"]
    assert dev.references["subject_id"].tolist() == dev.probes["subject_id"].tolist() == ["é", "b"]


def test_key_stands_for_path(data):
    lists = {name: text.replace("path,", "key,") for name, text in LISTS.items()}
    protocol = read(lists | {"train/for_background_model.csv": "key,subject_id\na/3,e\n"})
    assert protocol.groups["dev"].probes["source"][0] == ImageFile(f"{data}/a/2.png")
    assert protocol.train["source"][0] == ImageFile(f"{data}/a/3.png")


@pytest.mark.parametrize("enrolled", [["1_Left"], ["1_Left", "1_left"]])
def test_a_subject_in_two_spellings_is_refused_even_if_each_has_mated_trials(enrolled):
    references = "".join(f"x/{n}.png,{subject},r{n}\n" for n, subject in enumerate(enrolled))
    with pytest.raises(InputError, match="subject '1_Left' is also spelled '1_left'"):
        read({ENROL: LISTS[ENROL] + references, PROBE: LISTS[PROBE] + "a/3.png,1_Left,p\nb/3.png,1_left,q\n"})


def test_names_in_lists_cannot_steer_the_terminal(cli):
    write({name: text.replace(",a,", ",\x1b[2Ja\x9b\x07,") for name, text in LISTS.items()})
    shown = cli("protocols", "show", "mine", "--data", "data", "--anatomy", "finger")
    write({MATCH: PAIRS + "t0,\x1b]0;title\x07\n"})
    refused = cli("protocols", "show", "mine", "--data", "data", "--anatomy", "finger")
    assert "[2Ja" in shown.stdout and "]0;title" in refused.stderr
    assert (shown.stdout + refused.stderr).replace("\n", "").isprintable()


def test_an_image_may_enrol_and_probe_in_different_trials():
    changes = {PROBE: LISTS[PROBE] + "a/1.png,a,p\n", MATCH: PAIRS + "t0,t0\nt1,p\n"}
    assert len(read(changes).groups["dev"].pairs) == 2
    with pytest.raises(InputError, match="both enrolled"):
        read(changes | {MATCH: changes[MATCH] + "t0,p\n"})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({ENROL: LISTS[ENROL] + "b/3.png,b,t0\n"}, 'template t0 in dev of mine has subject "a" and "b"'),
        ({PROBE: LISTS[PROBE] + "c/3.png,c,p\n"}, "person c is in both dev and eval of mine"),
        ({PROBE: LISTS[PROBE] + "c/2.png,x,p\n"}, r"image .*c/2\.png is in both dev and eval"),
        ({PROBE: LISTS[PROBE] + "a/2.png,b,p\n"}, 'has subject "a" and "b"'),
        ({PROBE: LISTS[PROBE] + "a/2.png,a,t0\n"}, "listed twice"),
        ({"train/for_background_model.csv": "path,subject_id\na/3.png,a\n"}, "both train and dev"),
        ({PROBE: "path,subject_id,template_id,person\na/2.png,a,p,c\n"}, "person c is in both"),
        ({MATCH: PAIRS + "t0,t0\nt9,t0\n"}, 'line 3: enroll_template_id "t9" is not in for_enrolling.csv'),
        ({MATCH: PAIRS + "t0,t0\nt1,t0\nt0,t0\n"}, "line 4: this trial is listed twice"),
        ({MATCH: PAIRS + "t0,t0\n"}, "no non-mated trial"),
        ({MATCH: PAIRS + "t0,t1\n"}, "no mated trial"),
        (
            {ENROL: LISTS[ENROL] + "a/3.png,007,r\n", PROBE: LISTS[PROBE] + "b/3.png,7,p\n"},
            "spell them alike",
        ),
        ({ENROL: None, "dev/for_models.csv": LISTS[ENROL]}, "rename it to dev/for_enrolling.csv"),
        ({"dev/for_scores.lst": PAIRS}, "CSV, under the name dev/for_matching.csv"),
        ({"dev/for_matchng.csv": PAIRS}, "rename it to dev/for_matching.csv"),
        ({"eval/for_probing.csv": None, "eval/for_probing.xlsx": ""}, "under the name eval/for_probing.csv"),
        (
            {"train/for_background_model.csv": "path,subject_id\nc/3.png,C\n"},
            "person c is in both train and eval",
        ),
        ({"eval/for_probing.csv": None}, r"for_probing\.csv does not exist"),
        ({ENROL: "path,template_id\na/1.png,t0\n"}, "no column subject_id"),
        ({ENROL: HEADER + "a/1.png,a,t0\nb/1.png,,t1\n"}, "line 3: subject_id is empty"),
        ({ENROL: HEADER + "../x.png,a,t0\n"}, r"line 2: path \.\./x\.png leads outside"),
        ({ENROL: HEADER + "/x.png,a,t0\n"}, "leads outside"),
        ({ENROL: HEADER + "C:\\x.png,a,t0\n"}, "leads outside"),
        ({"protocol.toml": 'pipeline = "mine/code.py:pipeline"'}, "must be a plain name"),
        ({"protocol.toml": 'criteria = "eer"'}, "criteria = 'eer'"),
        ({"protocol.toml": '[simulation]\ndataset = "candy"'}, "simulation part"),
        ({"protocol.toml": "format_version = 4"}, "newer than 3"),
        ({"protocol.toml": 'anatomie = "hand"'}, "anatomie"),
    ],
)
def test_a_faulty_protocol_is_refused_with_its_cause(changes, message):
    with pytest.raises(InputError, match=message):
        read(changes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"anatomy": None}, "give --anatomy, one of hand"),
        ({"anatomy": "iris"}, "must be one of hand, finger"),
        ({"data": None}, "give the images' folder with --data"),
        ({"data": "gone"}, "gone does not exist"),
        ({"data": "data/a"}, r"8 of the 8 listed samples are not in .*such as a/1\.png"),
        ({"subjects": 4}, "--subjects does not apply"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        read(**options)


def test_one_missing_file_is_a_failure_of_its_own(data):
    (data / "a/2.png").unlink()
    with pytest.raises(AcquisitionError, match="file not found"):
        read().groups["dev"].probes["source"][0].load()


def test_annotations_and_attack_probes(data):
    probes = "path,subject_id,template_id,attack_type,annotation\na/2.png,a,p,,a.txt\na/3.png,a,q,print,\n"
    probes = read({PROBE: probes}).groups["dev"].probes
    assert probes["species"].tolist() == ["", "print"]
    assert [source.annotation for source in probes["source"]] == [f"{data}/a.txt", ""]


def test_a_species_is_one_in_any_letter_case():
    write(PAD | {"eval.csv": "filename,subject,attack_type\nb/1,b,\nb/2,b,PRINT\nb/3,b,Print.\n"})
    groups = pad_protocols("mine", data="data", anatomy="dorsal")[0].groups
    assert groups["eval"]["species"].tolist() == ["", "print", "print"]


def test_bobs_pad_layout(data):
    write(PAD)
    (protocol,) = pad_protocols("mine", data="data", anatomy="dorsal")
    assert [rows["species"].tolist() for rows in protocol.groups.values()] == [["", "print"], ["", "glove"]]
    assert protocol.groups["train"]["source"][1] == ImageFile(f"{data}/a/2.png")
    assert (protocol.levels, protocol.pipeline) == ({"glove": "B"}, "texture")
    with pytest.raises(InputError, match="run it with `candy-bio pad`"):
        verification_protocols("mine", data="data")


@pytest.mark.parametrize(
    ("train", "message"),
    [
        ("a/1,a,\n", "train of mine has no attack"),
        ("a/1,a,print\n", "no bona fide"),
        ("a/1,a,\nb/3,b,print\n", "person b is in both train and eval"),
        ("a/1,a,\na/1.png,a,print\n", "listed twice"),
        ("a/1,a,\na/2,a,None\n", 'line 3: attack_type "None" could mean no attack'),
    ],
)
def test_a_faulty_pad_protocol_is_refused(train, message):
    write(PAD | {"train.csv": "filename,subject,attack_type\n" + train})
    with pytest.raises(InputError, match=message):
        pad_protocols("mine", data="data", anatomy="dorsal")


def test_opening_a_folder_imports_nothing_that_it_does_not_need():
    write(LISTS)
    code = (
        "import sys; from candy_bio.protocols import verification_protocols as read\n"
        "read('mine', data='data', anatomy='finger')\n"
        "print(*{'xarray', 'dask', 'h5py', 'cv2', 'candy_bio.simulation'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


@pytest.mark.parametrize("name", ["test.csv", "devel.csv", "eval.xlsx"])
def test_a_misnamed_group_is_not_skipped(name):
    write({"train.csv": PAD["train.csv"], name: PAD["eval.csv"]})
    with pytest.raises(InputError, match=f"{name} is not read under that name"):
        pad_protocols("mine", data="data", anatomy="finger")


def test_what_is_not_used_is_noted():
    assert read().notes == ()
    unused = {"train/for_znorm.csv": HEADER, "dev/for_probing_old.csv": HEADER, "dev/notes.txt": ""}
    old, norm, impostors = read(unused, impostors=1).notes
    assert (
        "for_probing_old.csv is not used" in old and "no Z- or T-norm" in norm and "--impostors" in impostors
    )
