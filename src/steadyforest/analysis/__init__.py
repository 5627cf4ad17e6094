"""What can be learned about a fitted forest, or by refitting one."""
