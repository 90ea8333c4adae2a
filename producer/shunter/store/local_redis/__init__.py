"""The redis-server that Shunter runs under SHUNTER_HOME."""
