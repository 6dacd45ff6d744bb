"""The user's `config.toml` and the project's, which can only tighten policy."""

from outlast.config.loading import load_config
from outlast.config.schema import Config

__all__ = ["Config", "load_config"]
