"""The Baby AI task: a picture of coloured figures, a question about it, and an answer of one word.

The question is drawn first, and independently of its answer, so it cannot give that away. `layout` then draws scenes
until one fits both, and `wording` puts the question into words.
"""
