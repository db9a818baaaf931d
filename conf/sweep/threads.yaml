description: Threads in powers of two, up to all usable CPUs.
cross:
  backend.threads: ${thread_counts:}
