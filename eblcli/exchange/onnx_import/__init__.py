"""Reads an ONNX file as a pretrained net.

`file` turns it into plain nodes and arrays. `translation` runs those through the table in `operators`, for a batch of
one sample. Constants are computed at once, and the other `values` record the `steps` that compute them, in which
`patterns` recognises the engine's larger operations. `levels` cuts the steps into the parts of a backbone.
"""
