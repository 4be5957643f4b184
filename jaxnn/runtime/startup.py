"""Imports JAX and Optax a tenth of a second sooner: they make many objects, and no garbage."""

import gc

_was_collecting = gc.isenabled()
gc.disable()
try:
    import optax  # noqa: F401
finally:
    if not gc.get_freeze_count():
        gc.freeze()  # With the next line, this files them as old without looking at them.
        gc.unfreeze()
    if _was_collecting:
        gc.enable()
