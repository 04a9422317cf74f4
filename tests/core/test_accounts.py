import pytest

from candy_bio.core.accounts import Account


def test_an_account_names_each_use_and_each_reason_that_has_items():
    account = Account("rows", 1203, {"mated": 200, "non-mated": 1000, "attacks": 0}, {"empty": 3, "notes": 0})
    assert str(account) == "1,203 rows: 200 mated, 1,000 non-mated, 3 not used (empty)"


@pytest.mark.parametrize("total", [2, 4])
def test_parts_that_do_not_add_up_are_a_fault(total):
    with pytest.raises(ValueError, match="add up to 3"):
        Account("rows", total, {"mated": 2}, {"empty": 1})


def test_named_items_are_counted_and_the_first_few_are_shown():
    features = [f"f{number}" for number in range(10)]
    account = Account.of_names("columns", 11, {"features": features, "labels": []}, {"no role": ["trial"]})
    assert (account.used, account.left_out) == ({"features": 10}, {"no role": 1})
    assert str(account).endswith("f7 and 2 more), 1 not used (no role: trial)")
