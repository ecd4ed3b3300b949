"""Average the frames that OpenCV reads into a sharp long exposure: python long_exposure.py in.mp4 out.png"""

import sys

import cv2
import numpy as np

import stabilize

capture = cv2.VideoCapture(sys.argv[1])
fps = capture.get(cv2.CAP_PROP_FPS)


def frames():
    while (found := capture.read())[0]:
        yield found[1]  # The order of the colours does not matter: it comes out as it goes in.


total, count = 0.0, 0
for steady in stabilize.stabilize_arrays(frames(), fps=fps, path="lock"):
    total, count = total + steady.astype(np.float32), count + 1
cv2.imwrite(sys.argv[2], np.round(total / count).astype(np.uint8))
