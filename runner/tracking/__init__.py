"""MLflow, filled from a study's files."""
