"""The code of each side in a study of revisions: listing, exporting and building it, and the proof of what ran.

Nothing here writes to the user's repository or environment. docs/gate.md describes the behaviour.
"""
