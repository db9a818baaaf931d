description: The cases for which MerLin and gPIE have published times.
for:
  qgan:
    cases:
      - workload: {modes: 20, photons: 4, heads: 1, space: fock, image_shape: 1x16x16}
      - workload: {modes: 20, photons: 4, heads: 8, space: fock}
      - workload: {modes: 20, photons: 8, heads: 1, space: unbunched}
      - workload: {modes: 16, photons: 8, heads: 1, space: fock}
      - workload: {modes: 20, photons: 8, heads: 1, space: fock}
  holography, random_cdi, cdp, ptychography:
    cases:
      - {backend: numpy}
      - {backend: fftw, backend.threads: 1}
      - {backend: fftw, backend.threads: 4}
      - {backend: cupy}
