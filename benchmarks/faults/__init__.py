"""Does the diagnosis blame the part that was broken? Run `python -m benchmarks.faults` from the repository's root.

A batch is a module of this package with a tuple `FAULTS`. Write it without reading `nightschool/meta`, get it
through `--check`, and commit it before its first diagnosis. After that it is fixed: a fault that is changed once
its answer is known measures nothing.
"""
