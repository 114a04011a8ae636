"""Pictures and pages, drawn from result Datasets alone."""
