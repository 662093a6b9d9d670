"""The remainder family: NumPy's values, `jax.numpy`'s broadcasting and type promotion."""
