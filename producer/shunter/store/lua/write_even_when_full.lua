-- Runs the one command that ARGV spells, even if Redis is full.

even_when_full()
redis.call(unpack(ARGV))
