"""Energy-based learning from one YAML file. The `ebl` command is the public surface; these modules may move."""

__version__ = "0.1.0"
__all__ = ["__version__"]
