"""Run directories, checkpoints and the lifecycle of a training run."""
