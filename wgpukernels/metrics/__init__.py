"""What is computed: the metric table, with its options and weights."""
