from sklearn.pipeline import Pipeline

from candy_bio.baselines import CosineMatcher, Step


class Centre(Step):
    def __init__(self, power=1):
        self.power = power

    def apply(self, region):
        return (region[:12, :12] - region.mean()) ** self.power


pipeline = Pipeline([("region", "passthrough"), ("centre", Centre()), ("matcher", CosineMatcher())])
