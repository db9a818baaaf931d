"""Running and reading studies from Python. Users reach it as `runner.run` and `runner.load`."""
