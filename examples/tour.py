# %% [markdown]
# # A tour of candy-bio
# Run this file as a script, or cell by cell in an editor or with Jupytext. All of its data is simulated.

# %% A dataset is a lazy sampleset. Selecting reads no pixels.
from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline

import candy_bio
from candy_bio.baselines import Clahe, MaximumCurvature, MiuraMatcher, load_pipeline
from candy_bio.database import Candy, values_of
from candy_bio.metrics import plot_det
from candy_bio.reports import render, save_runs

samples = Candy(subjects=6).samples()
frames = samples.sel(hand="right", camera="left", role="vein", wavelength=850)
print(frames.image)

# %% It flows through a pipeline's steps, which are scikit-learn's. One frame is read, to learn the shape.
pipeline = load_pipeline("mc", "hand")
regions = candy_bio.transform(pipeline[:1], frames)
templates = candy_bio.transform(pipeline[1:], regions)
print(templates.image)  # each hand gives three fingers, along `part`

# %% Only what is asked for is computed, and then it is in the cache.
first, second = (values_of(templates.sel(person="001", capture=number, shot=1)) for number in (1, 2))
print(pipeline["matcher"].compare(first, second).round(2))

# %% An experiment is one call. Given templates, it needs only their matcher.
run = candy_bio.verify("P5", pipeline[-1:], data=templates)
print(run.result("finger").groups["eval"]["fnmr"])
print(run.scores("eval").head())

# %% Several pipelines start from the same regions, and are compared with the first.
mine = make_pipeline(Clahe(), MaximumCurvature(), MiuraMatcher())
runs = candy_bio.run_experiment(
    "verification", ["P5"], {"mc": "mc", "ridge": "ridge", "mine": mine}, data=regions
)
print(render(runs))
save_runs(runs, "tour")

# %% Every plot takes an `ax`.
figure = Figure()
plot_det([run.series() for run in runs], ax=figure.subplots())
figure.savefig("tour/det.pdf")

# %% The hardest mated trial, stage by stage.
scores = run.scores("eval")
mated = scores[scores["probe_subject_id"].astype(str) == scores["bio_ref_subject_id"].astype(str)]
worst = mated.loc[mated["score"].idxmin()]
figure = candy_bio.inspect(worst["bio_ref_key"], worst["probe_key"], protocol="P5", pipeline="mc", subjects=6)
figure.savefig("tour/hardest.png")

# %% Attack detection works the same way.
print(candy_bio.pad(level="B", subjects=4))
