"""The paper's protocol, metrics, verdicts and numerical studies."""
