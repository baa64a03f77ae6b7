collect_ignore = ["suite"]  # Half of it is buggy on purpose. test_verdicts.py sweeps it in a child process.
