"""The rules of a sweep. They have no clock, file or client, so the local driver and the operator cannot disagree.

A sweep goes in stages. In each, some trials run to a fixed step, in any order. Only when all have got there does the
strategy compare them and choose the next stage's trials. `progress.py` is where to start reading.
"""
