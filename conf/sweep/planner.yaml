description: FFTW's planners and threads.
for:
  holography, random_cdi, cdp, ptychography:
    fixed:
      backend: fftw
    cross:
      backend.planner: [estimate, measure, patient]
      backend.threads: ${thread_counts:}
    x: null
