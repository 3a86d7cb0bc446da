"""The sizing rules. Pure: time is an argument."""
