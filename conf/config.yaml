defaults:
  - _self_
  - workload: qgan
  - backend: numpy
  - measure: default
  - sweep: none
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seed: 0 # the same seed gives the same problem on every backend
revision: null # a git revision, or a range A..B, whose code and config to time; null is the working tree
build: auto # whether pip builds the project for each revision: true, false, or auto for only where it must
python: null # another interpreter for the workers
save_outputs: false # write each case's outputs as an .npz file
profile: false # add a cProfile pass and a breakdown by operation
dry_run: false # list the cases, the skips and the estimated memory, and run nothing
fail_fast: false # stop at the first case that goes wrong
plots: true # draw plots/*.png and *.svg

tracking:
  enabled: true # log to MLflow
  uri: null # the MLflow store; null is MLFLOW_TRACKING_URI, or else mlflow.db in the working directory
  experiment: lumibench # the name of the MLflow experiment

hydra:
  output_subdir: null
  run:
    dir: multirun # stands for a new folder below multirun/
  sweep:
    dir: multirun
    subdir: launcher
