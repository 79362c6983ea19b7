"""Readers of file formats, one each. They return arrays, and refuse what they cannot read rightly."""
