"""GitHub's REST API, for bot/, nightly/ and the import of CI jobs. `settings.py` finds the repository and the
token, `api.py` has the operations, and `client.py` does the HTTP.
"""
