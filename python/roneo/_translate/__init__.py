"""Traces ordinary Python: branches, loops, exceptions, objects and mutable arrays.

Each function is rewritten from its source when it is first called (`source`, `rewrite`), so that its statements and
operators call `runtime`. On known values those do what Python does. On traced ones, `flow` runs both sides of a
branch and joins what they change, and `loops` rolls a loop over what its body changes. What the function changes
outside itself becomes `state`.
"""
