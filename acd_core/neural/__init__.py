"""The default engine, which finds copies with a learned descriptor and verifies them against a stored sketch.

A library keeps two things for each recording (features.py): descriptors, which are unit vectors that lie close together
for copies, and a sketch, which is one bit for each cell of the spectrogram. A query is cut into chunks of about 4 s
(matcher.py), and each chunk goes through these stages:

1. query.py, retrieve.py: the stored descriptors that are nearest to the chunk's vote for candidates in the library.
2. screen.py: a cheap comparison with the sketches ranks those candidates.
3. verify.py, seeds.py: a full comparison finds the best line through each of the best candidates. A line maps time in
   the query to time in a reference, and one that has been verified is called a seed. If no seed is sure, scan.py looks
   for more in every sketch of a small library.
4. track.py, follower.py: a track follows each seed backwards and forwards. The part of it that is a copy is its run.
5. evidence.py, judge.py, calibration.py: each run and its measures are turned into a score.
6. resolve.py: the overlapping runs through one reference become alignments that do not overlap.

The stages are a cascade, in which each passes on only its best few. budgets.py says how few, for each kind of chunk.

A frame is a step of 32 ms in the spectrogram, a bin is half a semitone, and a row of a sketch stands for two frames.

Only the networks and the calibration are fitted by a program. Constants that are said to be set by hand were adjusted
together, on the yardstick's seed 2, fold 1 and on held-out training audio (see docs/measurements/accuracy.md). There is
no record of a separate measurement for each, so their comments say only which way the trade-off runs.
"""
