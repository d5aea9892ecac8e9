"""The files at a batch's two ends.

`records` and `grids` find the rows of the input, `template` makes a question of each, `output`
writes the answers, and `earlier` keeps a file that they would replace.
"""
