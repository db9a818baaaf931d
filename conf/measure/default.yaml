processes: null # sets of fresh workers, on which intervals rest; null: 3 to 20, as the next two keys allow
study_budget: 24 # seconds of sets that a study's cases share
case_budget: 1 # seconds of sets that each case gets at least
threshold: null # set by `gate`: with an open number of sets, stop once a change of this share is decided
interleave: true # let the cases take turns, so that drift falls on all alike
once: false # with no warm-up and one sample, take the memory and the profile from that call too
warmups: null # calls before sampling, the first call included; null: until times are steady
samples: null # in each process; null: as precision and budget say
budget: 1.5 # seconds of warm-up, and again of sampling, that a process may choose to spend
precision: null # a process samples until it knows its median to this share; null: briefly, leaving time for more sets
min_sample: 0.002 # seconds; shorter calls are batched into one sample
timeout: 900 # seconds for one worker, without those for which it waits its turn
lock: true # take turns with other studies on this machine; false marks the cases as contended
