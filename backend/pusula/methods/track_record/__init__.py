"""What past experiments say of the next one."""
