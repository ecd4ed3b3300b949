"""Copy the photos that the shipped weights are trained on into a folder, at the size they were used at.

    python scripts/training_photos.py FOLDER

They come from Debian's package lomiri-wallpapers-16.04, and `weights/README.md` credits them.
"""

import sys
from pathlib import Path

import cv2

SOURCE = Path("/usr/share/backgrounds")
SHORT_SIDE_PX = 1024
# Training holds the last one out, so that one has both fine texture and a plain sky.
NAMES = (
    "Picture_0B_by_freespace",
    "Picture_1A_by_freespace",
    "Wine_by_Jakkub_Mede",
    "friends_by_Aitzol_Berasategi",
    "life_by_Aitzol_Berasategi",
    "picosdeeuropa_by_Aitzol_Berasategi",
    "seeding_by_Clements_Engelhardt",
    "sunset_by_Aitzol_Berasategi",
    "umang_by_Abhishek_Mudgal",
    "aitzgorri_by_Aitzol_Berasategi",
)


def main(folder: Path) -> None:
    """Write the photos, numbered in the order of `NAMES`."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(NAMES):
        photo = cv2.imread(str(SOURCE / f"{name}.jpg"))
        if photo is None:
            sys.exit(f"cannot read {SOURCE / name}.jpg; install it with: apt-get install lomiri-wallpapers-16.04")
        scale = SHORT_SIDE_PX / min(photo.shape[:2])
        small = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(folder / f"{number}-{name}.jpg"), small, [cv2.IMWRITE_JPEG_QUALITY, 90])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
