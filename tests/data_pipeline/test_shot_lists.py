import pytest

from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.ingest.shot_lists import parse_shots


def test_numbers_and_ranges():
    assert parse_shots(["199590-199592, 199600", "199591"]) == [199590, 199591, 199592, 199600]


@pytest.mark.parametrize(
    "text",
    [
        "199590\n199591\n",
        "# Tuesday\r\n199590 – 199591  # both good\r\n",
        "\ufeffShot\n199590\n199591\n",
        "beta_n,shot\n3.1,199590\n3.2,199591\n",
    ],
)
def test_files_of_numbers(tmp_path, text):
    (tmp_path / "shots.txt").write_text(text)
    assert parse_shots([str(tmp_path / "shots.txt")]) == [199590, 199591]


@pytest.mark.parametrize("entry", ["199610-199590", "1-9999999999", "absent.txt", "", "1.5"])
def test_bad_lists_are_refused(entry):
    with pytest.raises(InputError):
        parse_shots([entry])
