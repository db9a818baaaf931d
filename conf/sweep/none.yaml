description: One case.
