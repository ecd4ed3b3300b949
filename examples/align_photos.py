"""Find how far the middle of one photo has moved in another: python align_photos.py first.png second.png"""

import sys

import cv2

import stabilize

first, second = (cv2.imread(name) for name in sys.argv[1:])
found = stabilize.align_images(first, second)
height, width = first.shape[:2]
x, y, w = found.transform @ (width / 2, height / 2, 1)
print(f"moved by {x / w - width / 2:.1f}, {y / w - height / 2:.1f} px, with confidence {found.confidence:.2f}")
