"""What a platform with no kernels runs."""
