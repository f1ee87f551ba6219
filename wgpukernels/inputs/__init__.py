"""What users hand in, checked and converted once."""
