"""The GPU's side of each call in the table. A module here is imported when one of its calls first runs."""
