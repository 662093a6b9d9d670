"""Drop-ins for `jax.random`."""
