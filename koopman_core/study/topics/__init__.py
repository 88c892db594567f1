"""One module per study of the report, each with a function run(quick) that returns Findings."""
