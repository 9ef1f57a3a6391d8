"""The tuner. Its only interface is `python -m bigtensor_kernels.tune`."""
