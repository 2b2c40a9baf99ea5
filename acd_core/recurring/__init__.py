"""Finds what recurs in a set of files, with no references: intros, adverts and jingles.

A *segment* is a stretch of audio that recurs, and an *airing* is one place where it does. The stages are:

1. `series` lays the files' sketches end to end, so that a place in any file is one row number.
2. `seeds` finds pairs of moments that sound alike, by their descriptors.
3. `runs` follows such a pair both ways, for as long as the two places agree.
4. `segments` takes the strongest run, decides where its segment starts and ends, and collects all of its airings.
   `music` leaves out the choruses and loops of music.

`finder.repeats` runs them, and returns the `Repeats` of `results`.
"""
