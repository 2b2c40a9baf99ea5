"""The yardstick: test sets for copy detection that are built from real recordings, and their scorer.

docs/measurements/yardstick.md describes the sets. Nothing in this package imports acd, and every edit is made by sox,
Rubber Band or a real codec, so a model cannot score well just by learning the edits that acd trains with.

A seed and a fold always give the same set, which is what makes figures comparable over time. Changing a range, a name
or the order of two random draws changes the set, and every published figure with it.
"""
