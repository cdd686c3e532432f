"""Why the two sides may disagree. Each check reads a Case; none proves anything."""
