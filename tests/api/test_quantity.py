import pytest

from schedpolicy.api.quantity import milli


@pytest.mark.parametrize(
    ("quantity", "expected"),
    [
        ("250m", 250),
        (2, 2000),
        (0.1, 100),
        (".5", 500),
        ("1.5Gi", 1_610_612_736_000),
        ("1G", 10**12),
        ("1E", 10**21),
        ("12e3", 12_000_000),
        ("1n", 1),
        ("1500u", 2),
        ("0", 0),
    ],
)
def test_quantities_are_read_in_thousandths_rounded_up(quantity, expected):
    assert milli(quantity) == expected


@pytest.mark.parametrize("quantity", ["", "Gi", "1GB", "1K", "1 Gi", "1e999999", "9" * 5000, "1\n", "nan"])
def test_anything_else_is_refused(quantity):
    with pytest.raises(ValueError, match="is not a quantity"):
        milli(quantity)
