"""Finds the copies within one collection, sorts them into groups, and decides which may be removed.

The modules share these terms:

- A *version* is a recording with its unedited copies. An edit, such as a sped-up copy, is another version.
- A *keeper* is the best copy of a version, and the file that the poorer copies are reported against.
- A *group* is the versions of one whole file. Its *head* is the keeper of the version that is taken for the original.

`groups.DuplicateFinder` runs the stages in order: `pair_search`, `hidden_copies`, `masked_copies`, `mixes`,
`best_copies` (with `close_pairs`), the grouping itself, `images`, `passages` and `removable`. `folders` sums the
records up. Only `removal` touches the user's files.
"""
