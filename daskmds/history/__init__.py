"""All that a store was given, and the one rule that merges it: the result is that of one run on all the files."""
