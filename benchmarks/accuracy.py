"""Every matcher on every real set, as a Markdown table. Failed samples count as errors."""

from harness import real_data

import candy_bio
from candy_bio.baselines.named import BUILT_IN
from candy_bio.metrics import evaluate

SETS = {"dorsal": "dorsal", "finger_cluttered": "finger", "finger_mmcbnu": "finger"}


def row(name: str, protocol: str, pipeline: str, group: str) -> str:
    """The group's EER, and its FNMR at its own FMR of 0.1%."""
    folder = real_data() / name
    run = candy_bio.verify(
        folder / "protocols" / protocol, pipeline, data=folder / "images", anatomy=SETS[name]
    )
    table = run.scores(group).drop(columns=["probe_failure", "bio_ref_failure"])
    # A mated trial with no score is rejected at any threshold, and a non-mated one is left out.
    mated = table["probe_subject_id"].astype(str) == table["bio_ref_subject_id"].astype(str)
    table["score"] = table["score"].mask(mated & table["score"].isna(), -float("inf"))
    figures = evaluate({"dev": table}, "fmr=0.1%").groups["dev"]
    return f"| {name}, {protocol} | `{pipeline}` | {figures['eer']} | {figures['fnmr']} |"


def main() -> None:
    print("| Set, protocol | Pipeline | EER | FNMR at FMR 0.1% |\n|---|---|---|---|")
    for name in SETS:
        for pipeline in BUILT_IN["verification"]:
            if pipeline not in ("cnn", "resnet", "dinov2"):  # they need people to train on: see learned.py
                print(row(name, "all", pipeline, "dev"), flush=True)


if __name__ == "__main__":
    main()
