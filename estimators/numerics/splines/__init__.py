"""Penalised splines of one or two inputs, whose smoothness is estimated from the data.

Everything here is called from compiled code. `fitting.py` fits at a given stiffness, and
`stiffness.py` estimates it.
"""
