"""An index's rows, on the device and on the host."""
