import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zsl_runtime.bundle.manifest import BUNDLE, Manifest, StoredLabel
from zsl_runtime.core.errors import DamagedBundleError

# A label from a folder's name may hold undecodable bytes, as lone surrogates.
TEXT = st.text(st.characters() | st.just("\udcff"))


@given(labels=st.lists(st.builds(StoredLabel, TEXT, st.none() | TEXT)))
def test_any_labels_are_read_back_as_they_were_written(tiny, labels):
    manifest = replace(tiny.manifest, labels=labels, files={})
    BUNDLE.write(Path(), manifest)
    assert BUNDLE.read(Path(), Manifest) == manifest


@pytest.mark.parametrize("content", [[], None, {}, {"format_version": "2"}, {"format_version": 2}])
def test_other_json_is_damage(content):
    Path("manifest.json").write_text(json.dumps(content))
    with pytest.raises(DamagedBundleError, match="has changed"):
        BUNDLE.read(Path(), Manifest)


@pytest.mark.parametrize(
    "field", [{"prompts": "a photo"}, {"threshold": 50}, {"threshold": float("nan")}, {"min_confidence": -1}]
)
def test_a_field_of_the_wrong_type_or_range_is_damage_even_with_its_checksum(tiny, field):
    BUNDLE.write(Path(), replace(tiny.manifest, **field, files={}))
    with pytest.raises(DamagedBundleError, match="has changed"):
        BUNDLE.read(Path(), Manifest)
