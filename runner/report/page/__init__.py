"""report.html, and the excerpt of it that a notebook shows."""
