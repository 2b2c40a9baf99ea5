"""Maps the times of one recording, A, onto those of another, B, piece by piece.

Within a piece, B's time is a straight *line* of A's. The stages are:

1. `samples` decodes both recordings once, to narrowband audio that can be read at any place.
2. `rough` finds a few seconds of A anywhere in B, with the library's search.
3. `probes` measures exactly where a moment of A lies in B, near a line. Each such measurement is an *anchor*.
4. `walker` goes along A, and collects each line's anchors in a `trail`. It seeks another line where one stops holding.
5. `strays` leaves out the lines that only lead to another airing of a theme or a jingle.
6. `edges` finds the moment at which each line gives way to the next.

`finder.sync` runs them.
"""
