"""The tasks on which a study compares its variants. A task is a subclass of `base.AblationTask`, in `registry`."""
