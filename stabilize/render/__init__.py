"""Resampling frames and filling their borders."""
