"""Takes the removable copies out of a collection, and puts them back. Nothing here deletes a user's file.

`plan` decides what goes, from a search's records or from `decisions` that a person made in the report. `apply` carries
a plan out, into the system's `trash`, or into a `holding_folder`, which can undo its moves.
"""
