"""The inputs, training loop, finished-run class and pretrained models that `qa` and `qg` share."""
