"""The definition of every random op, in sequential NumPy. Kernels must equal it exactly."""
