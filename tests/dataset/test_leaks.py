from acd_core.dataset.leaks import Links, leave_out

MEDLEY = Links([("medley", "first tune"), ("medley", "second tune")], {})


def test_a_file_is_left_out_if_it_shares_audio_with_an_earlier_one():
    dropped = leave_out(MEDLEY, ["medley", "first tune", "second tune"])

    assert dropped == {"first tune": "medley", "second tune": "medley"}


def test_files_that_are_linked_only_through_a_dropped_file_both_stay():
    assert leave_out(MEDLEY, ["first tune", "medley", "second tune"]) == {"medley": "first tune"}


def test_a_fixed_file_stays_whatever_the_order():
    assert leave_out(MEDLEY, ["medley", "first tune"], fixed=["second tune"]) == {"medley": "second tune"}
