"""A native program that tests the kernels with no JAX or Python, and the tests that run it."""
