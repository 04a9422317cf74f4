from .core.errors import AcquisitionError as AcquisitionError
from .core.errors import CandyError as CandyError
from .core.errors import InputError as InputError
from .core.samples import LitFrames as LitFrames
from .core.samples import Region as Region
from .core.samples import mask_of as mask_of
from .experiments.api import pad as pad
from .experiments.api import run_experiment as run_experiment
from .experiments.api import verify as verify
from .experiments.inspection.api import inspect as inspect
from .experiments.models.folder import load_model as load_model
from .experiments.models.gallery import Gallery as Gallery
from .experiments.models.model import Model as Model
from .experiments.rerunning import rerun as rerun
from .experiments.runs.run import Run as Run
from .experiments.samplesets.training import region_dataset as region_dataset
from .experiments.samplesets.transforming import transform as transform

__version__: str
