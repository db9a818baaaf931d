"""The results as grids of text, which the terminal, the page and MLflow each lay out in their own way."""
