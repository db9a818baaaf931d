"""Where a worker's modules come from: the working tree, or one side of a comparison of revisions.

A workload's Python child processes load this package too, by its path and under another name. So its modules import
each other relatively, and nothing else but the standard library.
"""
