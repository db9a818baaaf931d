defaults: [default, _self_]

once: true
processes: 1
interleave: false
warmups: 0
samples: 1
min_sample: 0
timeout: 604800 # a week, since a training takes as long as it takes
