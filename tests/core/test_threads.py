import pytest

from stabilize.core.threads import ahead, mapped


def test_results_keep_their_order():
    assert list(mapped(lambda n: n * n, ahead(range(50)), workers=4)) == [n * n for n in range(50)]


def test_an_error_reaches_the_consumer():
    with pytest.raises(ZeroDivisionError):
        list(ahead(mapped(lambda n: 1 / (n - 20), range(50), workers=2)))


def test_no_more_than_the_depth_is_drawn_ahead():
    drawn = []
    stream = ahead((drawn.append(n) or n for n in range(1000)), depth=3)
    assert next(stream) == 0
    stream.close()
    assert len(drawn) <= 4
