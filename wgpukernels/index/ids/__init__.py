"""The user's ids, the rows that they name, and filters."""
