"""The code on the manual's pages, run as it stands there."""
