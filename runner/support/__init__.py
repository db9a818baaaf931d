"""What any layer may use: errors, units, intervals, secrets, text, paths and safe writing."""
