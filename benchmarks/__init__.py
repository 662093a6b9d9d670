"""Times jaxfix beside its peers: `python -m benchmarks`, and the sweeps `.sweep` and `.values`."""

import os

# The peers share the GPU with JAX, which would otherwise claim most of its memory at start-up.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
