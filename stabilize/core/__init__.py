"""What every step shares: frames, geometry, threads, kernels, resampling, progress and safe files."""
