#!/usr/bin/env bash
# Train the shipped weights again, and copy them into weights/. `make weights` runs this.
#
#     scripts/weights.sh [stabilizer] [refiner] [deblurrer] [aligner]
#
# Runs are kept in runs/shipped, so the same command resumes. weights/README.md gives each one's data and duration.
set -euo pipefail
cd "$(dirname "$0")/.."
RUNS=runs/shipped
PHOTOS=$RUNS/photos

# publish RUN MODEL
publish() {
    find "$1" -maxdepth 1 \( -name "$2.safetensors" -o -name "$2.onnx" \) -exec cp {} weights/ \;
}

stabilizer() {
    : "${FLOW_CLIPS:?set it to a folder that holds the clips which weights/README.md describes}"
    stabilize dgp "$FLOW_CLIPS" -o $RUNS/pairs
    stabilize train --stage 1 --init none --photos $PHOTOS --data $RUNS/pairs --steps 10000 --batch 3 --rate 6e-3 \
        --set patch=128 --set reconstruction=1 -o $RUNS
    publish $RUNS/stage1 stabilizer
}

refiner() {
    stabilize train --model refiner --photos $PHOTOS --steps 2700 --batch 256 --set pairs=6144 -o $RUNS
    publish $RUNS/refiner refiner
}

deblurrer() {
    : "${BLUR_CLIPS:?set it to a folder that holds the clips which weights/README.md names}"
    stabilize train --model deblurrer --stage 1 --photos $PHOTOS --data "$BLUR_CLIPS" --steps 70000 --set bursts=10000 \
        -o $RUNS
    publish $RUNS/deblurrer1 deblurrer
}

aligner() {
    : "${TUM_XYZ:?set it to a folder that holds the sequence which weights/README.md describes}"
    stabilize train --model aligner --photos $PHOTOS --data "$TUM_XYZ" --steps 694 --batch 32 --rate 2e-3 \
        --set shared=false --set recorded_share=0.125 -o $RUNS
    publish $RUNS/aligner aligner
}

python scripts/training_photos.py $PHOTOS
for model in ${*:-stabilizer refiner deblurrer aligner}; do
    case $model in
        stabilizer | refiner | deblurrer | aligner) "$model" ;;
        *) echo "no model named $model; choose from stabilizer, refiner, deblurrer, aligner" >&2 && exit 2 ;;
    esac
done
