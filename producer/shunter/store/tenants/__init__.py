"""The store as one tenant sees it, which `Store.for_tenant` puts together.

Each class narrows the few methods through which ids and names are resolved and lists are read. Every other method
takes an id that one of those gave, so it needs to know nothing of tenants. `lua/lib/ownership.lua` keeps the indexes.
"""
