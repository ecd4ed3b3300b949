import pytest

from stabilize.metrics.verdict import verdict


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ((0.10, 2.27, 0.98), "96% less shake, 2% cropped"),
        ((0.001, 3.0, 0.999), "99% less shake, not cropped"),
        ((3.0, 2.0, 0.75), "50% more shake, 25% cropped"),
        ((3.05, 3.0, 1.0), "no change in shake, not cropped"),
        ((0.03, 0.01, 1.0), "no change in shake, not cropped"),
        ((0.5, 0.0, None), "0.50 px more shake"),
        ((0.2,), "steady"),
        ((3.0,), "shaky"),
        ((None, 3.0, 0.9), "the shake could not be measured, 10% cropped"),
    ],
)
def test_the_verdict(figures, words):
    assert verdict(*figures) == words
