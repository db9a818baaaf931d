defaults: [default, _self_]

processes: 10
interleave: true
