"""Samples: reading them from users' files, generating them, splitting them, and fitting them to a shape.

It knows nothing of nets. `source.Data` is the way in.
"""
