"""A user's pipelines: functions, a step that learns, a PCA, and a matcher with no stored form."""

import cv2
import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from candy_bio.baselines import FunctionMatcher, Matcher, Step


def thumbnails(regions):
    return np.array([cv2.resize(np.asarray(one), (8, 8), interpolation=cv2.INTER_AREA) for one in regions])


def closeness(reference, probe):
    return -np.linalg.norm(reference - probe)


class Centre(Step):
    def fit(self, X, y):
        self.mean_ = np.mean(X, axis=0)
        return self

    def apply(self, sample):
        return (sample - self.mean_).ravel()


class Distance(Matcher):
    def __init__(self, order=2):
        self.order = order
        self.clahe = cv2.createCLAHE()

    def compare(self, references, probes):
        differences = np.array(references)[:, None] - np.array(probes)
        return -np.linalg.norm(differences, self.order, axis=2)


pipeline = make_pipeline(FunctionTransformer(thumbnails), Centre(), PCA(3), FunctionMatcher(closeness))
unstorable = make_pipeline(FunctionTransformer(thumbnails), Centre(), Distance())
