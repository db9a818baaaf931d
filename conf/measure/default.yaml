processes: 3 # fresh workers for each case; intervals rest on the variation between them
warmups: null # calls before sampling, the first call included; null: until times are steady
samples: null # in each process; null: until they are tight or the budget is spent
budget: 1.5 # seconds of warm-up, and again of sampling, that a process may choose to spend
precision: 0.02 # tight: a process knows its own median to within this share
min_sample: 0.002 # seconds; shorter calls are batched into one sample
interleave: false # let the cases' processes take turns, so that drift falls on all alike
timeout: 900 # seconds for one worker
lock: true # take turns with other workers on this machine; false marks the cases as contended
