defaults: [default, _self_]

processes: 20
interleave: true
