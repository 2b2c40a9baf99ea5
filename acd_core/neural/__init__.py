"""The default engine, which finds copies with a learned descriptor and verifies them against a stored sketch."""
