"""Plots and pictures as PNG and SVG files, drawn by matplotlib."""
