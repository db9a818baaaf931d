description: The number of generator heads.
cross:
  workload.heads: [1, 2, 4, 8]
