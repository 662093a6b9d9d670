"""The kernels again, in plain JAX operations, for platforms that have none.

Each function takes one row of a kernel's operands and its parameters, by name, and gives all its
results. It uses float64 only if an operand or a result has it, as a TPU only emulates that.
Whatever decides a draw or a kept set is summed in integers, so no order of summation changes it.
"""
