"""One module for each rule of the workflow. Its `run` takes the outputs, the inputs, then the settings."""
