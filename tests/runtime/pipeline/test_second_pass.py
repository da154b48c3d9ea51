from helpers import label_options, run, write_noise


def test_a_spill_file_that_is_cut_short_is_an_error_and_gives_no_rows(tiny):
    options = [write_noise("photos", 20), "--bundle", tiny.folder, *label_options(), "--adapt"]
    assert run("classify", *options).returncode == 0
    result = run("classify", *options, largest_file=20 * 96 * 4 - 8)  # within the last vector
    assert (result.returncode, result.stdout) == (2, "")
    assert "--adapt cannot keep its vectors" in result.stderr
