import numpy as np
from numpy.typing import NDArray

def encode_words(words: NDArray[np.str_], known: NDArray[np.str_], /) -> NDArray[np.int32]: ...
