"""The tuned simulator on the CPU, in numba.

The optics: packing.py and program.py turn a circuit into a program of steps, interpreter.py runs it with the kernels
of steps.py, and optics.py holds its buffers. The amplitudes: slos.py and slos_adjoint.py are the kernels, levels.py
holds their buffers, and schedule.py shares the work out. Higher derivatives: jets.py runs a circuit as link_list.py
lays it out.

Kernels take their named structures as plain tuples, and put the names back on in their first lines. That is
because numba's dispatcher types a plain tuple in C, but a named one in Python, at the cost of a small kernel.
"""
