import pytest
from hypothesis import given
from hypothesis import strategies as st

from zsl_runtime.core.display import parse_size
from zsl_runtime.core.errors import ZslError


@pytest.mark.parametrize(
    ("texts", "size"),
    [
        (["2GB", " 2 gb ", "2G", "2 Gigabytes", "2,000 MB", "2000000000B", "2,000,000,000 bytes"], 2e9),
        (["1.5GB", "1,5 GB", "1,50GB", "1500M"], 1.5e9),
        ([".5kB", "0,500 kB", "500 bytes"], 500),
        (["2GiB", "2Gi", "2 gibibytes", "2048MiB"], 2**31),
        (["1 kilobyte", "1k"], 1000),
    ],
)
def test_sizes_are_read_as_people_write_them(texts, size):
    assert {parse_size(text, "keep") for text in texts} == {size}


@pytest.mark.parametrize("text", ["", "500", "GB", "-1GB", "30 days", "1e9B", "2GBs", "1.2.3GB"])
def test_anything_else_is_refused(text):
    with pytest.raises(ZslError, match="keep takes a size with its unit"):
        parse_size(text, "keep")


@given(st.text("0123456789., kgib", max_size=30))
def test_no_text_raises_another_error(text):
    try:
        assert parse_size(text, "keep") >= 0
    except ZslError as error:
        assert "such as 500MB" in str(error)
