"""Where a model runs: choosing GPUs and workers, fitting it to them, and measuring it."""
