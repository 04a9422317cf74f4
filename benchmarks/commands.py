"""Every command, and the same work from Python, as whole processes: at a usual size and at ten times that.

The data is simulated, with a seed that nothing was tuned on. Each case starts with an empty cache.
"""

import argparse
import shlex
import sys
import tempfile
from multiprocessing import Process
from pathlib import Path

from harness import CANDY_BIO, Cost, from_nothing

SIZES = {
    "usual": {"many": 12, "few": 4, "trained": 8, "rows": 400, "steps": 2},
    "tenfold": {"many": 120, "few": 40, "trained": 80, "rows": 4000, "steps": 20},
}
IMPORTS = "import candy_bio as c\nfrom candy_bio import database, metrics, protocols, reports\n"
MANY, MANY_IN_PYTHON = "--subjects {many} --seed 11", "subjects={many}, seed=11"
FEW, FEW_IN_PYTHON = "--subjects {few} --seed 11", "subjects={few}, seed=11"
RUNS = "reports.load_runs('candy') + reports.load_runs('ridge')"
SCORES = "metrics.read_scores('scores.csv')"
CLOSED = "'verification', 'closed', 'mc'"
ATTACKED = "'verification', 'dorsal/vulnerability', detector='default'"
PATTERN = "{{person}}/{{species}}/{{hand}}_{{shot}}.png"
FIRST, SECOND = "captures/001/right_1.h5", "captures/001/right_2.h5"
LIVE = "ann --run ridge --pad-run cues --replay"


def evaluated(table: str) -> str:
    return f"metrics.evaluate(dict(dev={table}))"


# Later cases read what earlier commands wrote.
CASES = {
    f"verify P5 {MANY} --out candy": f"print(c.verify('P5', {MANY_IN_PYTHON}))",
    f"verify P5 -p ridge {MANY} --out ridge": f"print(c.verify('P5', 'ridge', {MANY_IN_PYTHON}))",
    f"pad --level B {MANY}": f"print(c.pad(level='B', {MANY_IN_PYTHON}))",
    f"pad -p multicue {FEW} --out cues": f"print(c.pad('candy', 'multicue', {FEW_IN_PYTHON}))",
    f"pad dorsal {FEW}": f"print(c.run_experiment('pad', 'dorsal', {FEW_IN_PYTHON}))",
    f"vulnerability dorsal {FEW}": (f"print(c.run_experiment({ATTACKED}, {FEW_IN_PYTHON}))"),
    "rerun ridge": "c.rerun('ridge')",
    "regions P5 -o r --subjects {trained} --seed 11": "c.region_dataset('P5', subjects={trained}, seed=11)",
    f"inspect {MANY}": f"c.inspect({MANY_IN_PYTHON}).savefig('i.png')",
    "compare candy ridge": f"print(reports.render({RUNS}))",
    "fuse candy ridge": f"print(reports.render(reports.fuse_runs({RUNS})))",
    "plot det candy ridge -o det.pdf": f"metrics.plot_det([r.series() for r in {RUNS}]).figure.savefig('d')",
    "metrics scores.csv": evaluated(SCORES),
    "metrics --embeddings e.npy --labels l.npy": evaluated("metrics.score_embeddings('e.npy', 'l.npy')"),
    "metrics --matrix m.npy --labels l.npy": evaluated("metrics.read_matrix('m.npy', 'l.npy')"),
    "convert scores.csv -o s.parquet": f"metrics.write_scores({SCORES}, 't.parquet')",
    "normalise scores.csv --z-cohort cohort.csv -o z.csv": (
        f"metrics.write_scores(metrics.z_norm({SCORES}, metrics.read_scores('cohort.csv')), 'y.csv')"
    ),
    f"database simulate backs --part dorsal {FEW}": (
        f"database.write_simulated('b', 'dorsal', {FEW_IN_PYTHON})"
    ),
    f"protocols new backs --pattern {PATTERN} --anatomy dorsal -o closed": (
        "protocols.make_verification_protocol('backs')"
    ),
    "protocols show closed": "protocols.verification_protocols('closed')",
    "verify closed -p mc --folds 2": f"print(c.run_experiment({CLOSED}, folds=2))",
    "verify closed -p mc --degrade blur=2,4": f"print(c.run_experiment({CLOSED}, degrade=dict(blur=[2, 4])))",
    f"protocols export P5 p5 {MANY}": (
        f"protocols.export_protocol(protocols.verification_protocols('P5', {MANY_IN_PYTHON})[0], 'again')"
    ),
    f"database simulate captures {FEW} --part 1 --hand right": (
        f"database.write_simulated('more', 1, hand='right', {FEW_IN_PYTHON})"
    ),
    "database check captures": "database.check_folder('captures')",
    "verify P5 --data captures": "print(c.verify('P5', data='captures'))",
    "verify P5 --model ridge --subjects {few}": "print(c.verify('P5', model='ridge', subjects={few}))",
    f"match ridge {FIRST} {SECOND}": f"c.load_model('ridge').compare('{FIRST}', '{SECOND}')",
    f"detect cues {FIRST}": f"c.load_model('cues').detect('{FIRST}')",
    "train enhancer --subjects {few} --steps {steps}": None,
    "train finder hand-finder -o finder.onnx --subjects {few} --steps {steps}": None,
    "calibrate --simulate --no-prompt --out spare.h5": None,
    "capture new ann --count {few} --hand right --simulate --no-prompt": None,
    f"live enrol {LIVE} {FIRST} --pad-criterion threshold=-1": None,
    f"live verify {LIVE} {SECOND} --pad-criterion threshold=-1": None,
    "protocols list": None,
    "database list": None,
    "cache show": None,
}


def write_score_inputs(folder: Path, rows: int) -> None:
    """Embeddings of five samples a subject, their matrix, and the scores of 200 probes, with a cohort's."""
    import numpy as np
    import pandas as pd

    rng, labels = np.random.default_rng(11), np.arange(rows) // 5
    embeddings = (rng.normal(size=(rows, 128))[labels] + rng.normal(0, 1.5, (rows, 128))).astype(np.float32)
    matrix = embeddings @ embeddings.T
    for name, values in {"e": embeddings, "m": matrix, "l": labels}.items():
        np.save(folder / f"{name}.npy", values)
    probes, references = np.indices((200, rows)).reshape(2, -1)
    trials = {"bio_ref_subject_id": labels[references], "bio_ref_template_id": references}
    for name, first in {"scores": 0, "cohort": rows}.items():
        own = {"probe_subject_id": labels[probes] + first, "probe_template_id": probes + first}
        scores = matrix[probes, references] + rng.normal(size=probes.size)
        pd.DataFrame(trials | own | {"score": scores}).to_csv(folder / f"{name}.csv", index=False)


def cell(cost: Cost) -> str:
    return f"{cost.seconds:.1f} s ({cost.cpu_seconds:.1f} of CPU), {cost.peak_mb:.0f} MB"


def with_score_inputs(folder: Path, rows: int) -> Path:
    """Make a folder with the score files. A process writes them, so that this one stays small."""
    folder.mkdir()
    writer = Process(target=write_score_inputs, args=(folder, rows))
    writer.start()
    writer.join()
    return folder


def compile_kernels(folder: Path, release: dict[str, str]) -> None:
    """Run the main pipelines once, so that no case pays for the compiler."""
    for command in ("verify P5 -p candy -p ridge", "pad -p normals-gmm -p multicue", "vulnerability dorsal"):
        from_nothing([CANDY_BIO, *command.split(), "--subjects", 4], folder, release)


def time_cases(size: dict[str, int], scratch: Path, other_release: Path | None) -> None:
    """Print a row for each case. Another release runs each command in turn, in a folder of its own."""
    folder = with_score_inputs(scratch / "this", size["rows"])
    other_folder = with_score_inputs(scratch / "other", size["rows"])
    other_env = {"PYTHONPATH": str(other_release.resolve())} if other_release else {}
    compile_kernels(folder, {})
    if other_release:
        compile_kernels(other_folder, other_env)

    for template, python in CASES.items():
        typed = template.format(**size)
        command = [CANDY_BIO, *shlex.split(typed)]
        cost = from_nothing(command, folder)
        cells = [f"`{typed}`", cell(cost)]
        if other_release:
            other = from_nothing(command, other_folder, other_env)
            cells += [cell(other), f"{cost.cpu_seconds / other.cpu_seconds:.2f}"]
        if python:
            cells.append(cell(from_nothing([sys.executable, "-c", IMPORTS + python.format(**size)], folder)))
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, help="run only this size")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="also time another release")
    options = parser.parse_args()
    for name in [options.size] if options.size else SIZES:
        others = ["The other release", "Ratio of CPU time"] if options.beside else []
        headings = [f"Command, {name}", "Time", *others, "In Python"]
        print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
        with tempfile.TemporaryDirectory() as scratch:
            time_cases(SIZES[name], Path(scratch), options.beside)


if __name__ == "__main__":
    main()
