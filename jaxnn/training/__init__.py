"""Fitting: from a recipe and data, through the one compiled loop, to a `Fit`.

fitting.fit -> task.prepare -> block.assemble -> driver.run -> loop.advance -> result.Fit
"""
