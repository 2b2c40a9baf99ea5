"""Says how a copy (the query) differs from its reference. The package does this in two ways.

**The rough judgement** needs only the profiles that a library stores, so it also serves streams and absent files.
`profile` measures a recording with the help of `quality`, `stereo` and `treble`. `sameness` compares two profiles, and
`judge` turns an engine's alignments into match records.

**The close comparison** reads both files' samples and subtracts one from the other. All the other modules belong to it.
Start at `close`, which runs the stages and defines their terms. `kinds` applies the result to the match records.

The limits in limits.json are fitted by a script. No script fits the other thresholds in this package: they were set by
hand, unless a comment gives another origin. Tiny terms such as 1e-20 only keep divisions and logarithms finite.
"""
