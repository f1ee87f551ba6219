"""The storage types. Each codec encodes, scores and saves its rows; `table.py` lists them."""
