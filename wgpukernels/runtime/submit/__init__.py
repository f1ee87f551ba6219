"""Getting work done: batches, recordings, the queue, proof of work, pacing and profiling."""
