"""FANN (Debian's libfann2) through ctypes. Its own C loop does the training."""

import ctypes
import ctypes.util
import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context

import numpy as np

from benchmarks.timing import NotInstalled

_INCREMENTAL, _SIGMOID, _LINEAR_ERROR = 0, 3, 0
_POINTER, _UINT, _FLOAT = ctypes.c_void_p, ctypes.c_uint, ctypes.c_float
_FLOATS = np.ctypeslib.ndpointer(np.float32, flags="C")
_CALLBACK = ctypes.CFUNCTYPE(None, _UINT, _UINT, _UINT, _POINTER, _POINTER)
_SIGNATURES = {
    "create_standard_array": (_POINTER, _UINT, ctypes.POINTER(_UINT)),
    "create_train_from_callback": (_POINTER, _UINT, _UINT, _UINT, _CALLBACK),
    "set_training_algorithm": (None, _POINTER, _UINT),
    "set_train_error_function": (None, _POINTER, _UINT),
    "set_activation_function_hidden": (None, _POINTER, _UINT),
    "set_activation_function_output": (None, _POINTER, _UINT),
    "set_learning_rate": (None, _POINTER, _FLOAT),
    "randomize_weights": (None, _POINTER, _FLOAT, _FLOAT),
    "train_on_data": (None, _POINTER, _POINTER, _UINT, _UINT, _FLOAT),
    "run": (ctypes.POINTER(_FLOAT), _POINTER, _FLOATS),
    "destroy": (None, _POINTER),
}


@cache
def library():
    name = ctypes.util.find_library("floatfann")
    if name is None:
        raise NotInstalled("apt-get install libfann2")
    fann = ctypes.CDLL(name)
    for function, (result, *arguments) in _SIGNATURES.items():
        entry = getattr(fann, f"fann_{function}")
        entry.restype, entry.argtypes = result, arguments
    return fann


def rows(x, y):
    """FANN's own copy of the training rows."""
    x, y = (np.ascontiguousarray(a, np.float32).reshape(len(x), -1) for a in (x, y))

    def fill(row, n_inputs, n_outputs, inputs, outputs):
        ctypes.memmove(inputs, x[row].ctypes.data, 4 * n_inputs)
        ctypes.memmove(outputs, y[row].ctypes.data, 4 * n_outputs)

    return library().fann_create_train_from_callback(
        len(x), x.shape[1], y.shape[1], _CALLBACK(fill)
    )


def train(data, sizes, epochs, rate, init_range, seed, test_x):
    """Single-example descent on half the squared error. Gives the outputs for `test_x`.

    FANN does not shuffle here, which spares it work that jaxnn does.
    """
    fann = library()
    network = fann.fann_create_standard_array(len(sizes), (_UINT * len(sizes))(*sizes))
    fann.fann_set_training_algorithm(network, _INCREMENTAL)
    fann.fann_set_train_error_function(network, _LINEAR_ERROR)
    fann.fann_set_activation_function_hidden(network, _SIGMOID)
    fann.fann_set_activation_function_output(network, _SIGMOID)
    fann.fann_set_learning_rate(network, rate)
    ctypes.CDLL(None).srand(seed)
    fann.fann_randomize_weights(network, -init_range, init_range)
    fann.fann_train_on_data(network, data, epochs, 0, -1)
    outputs = [fann.fann_run(network, row)[: sizes[-1]] for row in np.float32(test_x)]
    fann.fann_destroy(network)
    return np.array(outputs)


def _train_tiny(task):
    x, y, epochs, seed = task
    return train(rows(x, y), (2, 2, 1), epochs, 0.1, 0.5**0.5, seed, x)[:, 0]


def tiny_population(tasks):
    """A function that trains a 2-2-1 network for each (x, y, epochs, seed), on every core."""
    library()
    cores = len(os.sched_getaffinity(0))
    pool = ProcessPoolExecutor(cores, get_context("fork"))
    return lambda: np.array(
        list(pool.map(_train_tiny, tasks, chunksize=max(len(tasks) // (8 * cores), 1)))
    )
