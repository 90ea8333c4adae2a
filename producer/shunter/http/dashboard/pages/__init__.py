"""One module for each page, or family of pages. A job's page has a folder of its own, beside this one."""
