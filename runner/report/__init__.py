"""The answer, tables, plots and the HTML page, all made from a study's results alone."""
