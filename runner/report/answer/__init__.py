"""What a study found, in a few sentences. The terminal, the page and MLflow all show the same ones."""
