"""Language models: the budgeted client, its providers, its tools and the investigation of a run."""
