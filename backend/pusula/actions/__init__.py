"""What users can ask for. The command line, the API, the pages and the client all call the same function."""
