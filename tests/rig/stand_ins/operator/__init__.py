"""A stand-in for the GPU Operator's controller, written from the source of v26.7.0."""
