"""`categorical`, `choice` and `permutation`, with the arguments and result types of JAX's own."""
