"""Turns files, streams and arrays into blocks of samples.

`sources` finds the audio that a user names. A file goes through `decoder_process` to the installed decoders, of which
`ffmpeg` and `sndfile` are built in. Bytes that are still arriving go to `stream`.
"""
