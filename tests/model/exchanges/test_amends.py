from tests.events import exchange, fold, rows


def test_only_a_start_that_amends_changes_an_open_row():
    first, again = exchange(0, id="a", life="start", warning="new"), exchange(0, id="a", life="start", details="stuck")
    for amends, expected in ((None, ("new", None)), (True, (None, "stuck"))):
        [row] = rows(fold(first, {**again, "amends": amends}), "exchanges")
        assert (row["status"], row["warning"], row["details"]) == ("open", *expected)


def test_a_relays_word_on_an_open_row_holds():
    start = exchange(0, id="a", life="start", epoch="e", seq=1)
    [row] = rows(fold(start, {**start, "warning": "stuck"}), "exchanges")
    assert row["warning"] == "stuck"
