import pytest

from runner.analysis.capacity import CapacitySearch


@pytest.mark.parametrize("law", [lambda v: 1000 * v + 5e5, lambda v: 40 * v**2, lambda v: 3.0**v, lambda v: 2e8 * v])
@pytest.mark.parametrize("bias", [None, 0.7, 1, 1.5])
def test_the_capacity_search_ends_close_to_the_largest_value(law, bias):
    def true(value):
        return law(min(value, 600) if law(2) == 9 else value)

    best = CapacitySearch(10**9, lambda value: bias and bias * true(value), true).find(1)
    assert true(best) <= 10**9 < true(int(best * 1.25) + 1)


@pytest.mark.parametrize(("budget", "largest"), [(10**9, 784), (783_000, 392), (30_000, 28)])
def test_the_capacity_search_crosses_gaps(budget, largest):
    def next_valid(value):
        return next((divisor for divisor in range(value, 785) if 784 % divisor == 0), None)

    assert CapacitySearch(budget, lambda value: 1000 * value, lambda value: 1000 * value, next_valid).find(1) == largest
