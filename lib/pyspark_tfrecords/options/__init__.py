"""Every option, defined and validated once for the command, the functions and the data source."""
