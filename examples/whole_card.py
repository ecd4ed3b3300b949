"""Stabilize every clip on a card, two at a time: python whole_card.py card/ done/"""

import sys

import stabilize

card, done = sys.argv[1:]
for outcome in stabilize.run_many([card], done, jobs=2):
    if outcome.error:
        print(f"failed: {outcome.error}")
    elif outcome.result:
        print(f"{outcome.result.output}: {outcome.result.frames} frames")
    else:
        print(f"{outcome.job.output} was already there")
