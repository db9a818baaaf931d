processes: null # the number of sets of fresh workers; null is 3 to 20, as the next two keys allow
study_budget: 24 # the seconds that all of a study's cases together may spend on sets
case_budget: 1 # the seconds that each case may spend on sets, however many cases there are
threshold: null # `gate` sets this, so that sets stop once a change of this share is decided
interleave: true # let the cases take turns, so that drift falls on all alike
once: false # with no warm-up and one sample, whether the memory and the profile come from that call too
warmups: null # calls before sampling, the first call included; null goes on until the times are steady
samples: null # the number of samples in each process; null leaves it to precision and budget
budget: 1.5 # seconds of warm-up, and again of sampling, that a process may choose to spend
precision: null # a process samples until it knows its median to this share; null samples briefly, which leaves time for more sets
min_sample: 0.002 # calls that are shorter than this many seconds are batched into one sample
timeout: 900 # seconds for one worker, without those for which it waits its turn
lock: true # take turns with other studies on this machine; false marks the cases as contended
