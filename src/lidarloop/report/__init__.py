"""Pages for people: the report of a project or an experiment, and the lifter's review page."""
