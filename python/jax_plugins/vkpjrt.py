"""JAX imports every module of the namespace package `jax_plugins`, and calls its `initialize`."""

from vkpjrt._jax import initialize

__all__ = ["initialize"]
