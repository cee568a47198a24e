"""Takes scripts through their timing calls.

A `ScriptPass` moves one script's processes from call to call, side by side. What it does at a call depends on
its kind: the first pass finds the cases, and later ones make more attempts. The `Scheduler` shares the cores,
the memory and the device among many scripts' passes.
"""
