"""Arguments, keys and errors, as every family takes and raises them."""
