"""The benchmark of workers on Temporal, and its runs with faults."""
