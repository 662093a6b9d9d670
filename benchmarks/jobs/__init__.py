"""Each op's jobs: the jaxfix call, and what a user of each peer would write instead."""
