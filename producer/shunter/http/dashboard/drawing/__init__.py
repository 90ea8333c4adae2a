"""Where the parts of charts and graphs stand. Pure."""
