"""The simulators: optics (the columns of the unitary), then amplitudes (SLOS), and both backwards.

simulators.py has their interface and chooses one, and memory.py says what each holds. `cpu` and `gpu` are the tuned
ones, which share the tables of `blocks`. `reference` is plain array code. `device` simulates all that is not
ideal, on the same optics.
"""
