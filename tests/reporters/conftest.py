from made_results import project  # noqa: F401
