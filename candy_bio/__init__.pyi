from .core.errors import AcquisitionError as AcquisitionError
from .core.errors import CandyError as CandyError
from .core.errors import InputError as InputError
from .core.samples import LitFrames as LitFrames
from .core.samples import Region as Region
from .core.samples import mask_of as mask_of
from .experiments.api import pad as pad
from .experiments.api import run_experiment as run_experiment
from .experiments.api import verify as verify
from .experiments.rerunning import rerun as rerun
from .inspection.api import inspect as inspect
from .models.folder import load_model as load_model
from .models.gallery import Gallery as Gallery
from .models.model import Model as Model
from .reports import Run as Run
from .transforms.torch_samples import torch_dataset as torch_dataset
from .transforms.training import region_dataset as region_dataset
from .transforms.transforming import transform as transform

__version__: str
