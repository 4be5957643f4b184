"""SciPy's compressed rows."""

from scipy.sparse import csr_array


class Csr(csr_array):
    """It has a length, as the host's other tables do."""

    def __len__(self) -> int:
        return self.shape[0]
