"""Fitting: from a recipe and data, through the one compiled loop, to a `Fit`.

fitting.fit -> task.prepare -> identity.identified -> block.assemble -> driver.run -> loop.advance
            -> finishing.finished -> result.Fit
"""
