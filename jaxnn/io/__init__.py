"""Files: jaxnn's own, the UESMANN C++ library's networks, and IDX arrays.

>>> jn.io.save is jn.save, jn.io.load is jn.load
(True, True)
"""

from jaxnn.io.idx import read_idx
from jaxnn.io.saving import load, load_with_notes, save
from jaxnn.io.uesmann import read_uesmann, write_uesmann

__all__ = ["load", "load_with_notes", "read_idx", "read_uesmann", "save", "write_uesmann"]
