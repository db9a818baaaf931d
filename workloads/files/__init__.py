"""Readers for the files that users bring. Each fault is a `ValueError` that names the file and the cure."""
