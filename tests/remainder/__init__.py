"""The remainder family."""
