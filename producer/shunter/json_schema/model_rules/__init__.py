"""A pydantic model's rules as JSON, so that a worker can tell whether an answer will parse without having the model.

A model's JSON Schema says less than the model does: to it, `HttpUrl` and `Decimal` are any string. So `export` writes
out the model's core schema, which is what pydantic itself validates by, and `check` has pydantic validate by it again.
None of the caller's code goes along: the only functions that rules can name are those in `stock`.
"""
