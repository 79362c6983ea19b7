"""Energies over a real variable that a `value` factor reads: their minima, their integral, and draws from them.

The engine only says what energy a point has. Which points to ask about is decided here, in the data's own units.
"""
