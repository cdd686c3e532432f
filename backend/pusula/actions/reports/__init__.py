"""The weekly report and alerts, their delivery, and the jobs as a request sees them."""
