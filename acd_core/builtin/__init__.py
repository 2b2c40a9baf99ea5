"""Registers acd's own decoders, engine, transforms and commands by entry point, as any plugin does.

These modules are loaded at every start, so each hook imports its code only when it is called. Every hook is marked
`trylast`, which lets any other plugin answer first.
"""
