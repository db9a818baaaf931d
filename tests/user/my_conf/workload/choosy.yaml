_target_: bowl.Choosy
needs: FFTW
arguments: {}
