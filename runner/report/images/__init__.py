"""Plots and pictures as PNG, SVG and PDF files, drawn by matplotlib."""
