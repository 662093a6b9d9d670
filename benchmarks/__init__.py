"""Times jaxfix beside its peers: `python -m benchmarks`, with `.sweep`, `.values`, `.routes`."""

import os

# The peers share the GPU with JAX, which would otherwise claim most of its memory at start-up.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
