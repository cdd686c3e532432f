"""List the scheduled jobs and their runs, and ask for one."""
