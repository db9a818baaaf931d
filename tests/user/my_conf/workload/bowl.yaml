_target_: bowl.Bowl
x: 2
rate: 0.01
depth: 2
act: good
