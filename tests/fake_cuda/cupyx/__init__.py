import numpy as np

empty_pinned = np.empty
