"""What each plot and picture shows. `page` draws them as HTML, and `images` as PNG and SVG files."""
