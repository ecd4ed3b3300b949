"""Stabilize a video, and print its scores before and after: python stabilize_and_score.py shaky.mp4 out.mp4"""

import sys

import stabilize

shaky, steady = sys.argv[1:]
try:
    result = stabilize.run(shaky, steady, notify=print)
except stabilize.StabilizeError as error:
    sys.exit(f"error: {error}")

before, after = stabilize.score(shaky), stabilize.score(result.output, reference=shaky)
print(f"jitter: {before.jitter:.2f} px before, {after.jitter:.2f} px after")
print(f"view kept: {after.cropping:.2f}")
