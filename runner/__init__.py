"""From a config to cases, workers and records, and from the records to MLflow, plots and answers."""
