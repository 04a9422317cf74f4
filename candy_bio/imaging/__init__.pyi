from .intensity import normalise as normalise
from .miura.scores import miura_scores as miura_scores
from .photometric.stereo import photometric_stereo as photometric_stereo
from .veins.curvature import maximum_curvature as maximum_curvature
