"""The tools of compiled code: how kernels are built and cached, vectors, records, an FFT, and threads."""
