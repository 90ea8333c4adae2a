"""Where the bulk of ended jobs goes: `objects` reads and writes it, `places` holds it, `stand_ins` takes its place."""
