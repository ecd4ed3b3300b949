"""The Dataset Generation Pipeline's cycle (supplement, 2): k passes of interpolation, one refinement, m times."""
