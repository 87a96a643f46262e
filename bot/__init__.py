"""Guards the numerical accuracy of torch.compile."""

__version__ = "0.1.0"
