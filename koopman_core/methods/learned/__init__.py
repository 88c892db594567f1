"""Methods that train a network. Only `training` imports JAX, so a fitted model predicts without it."""
