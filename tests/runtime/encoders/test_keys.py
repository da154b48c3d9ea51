"""The text of each key as released. If one of these fails, users' caches would be dropped."""

from types import SimpleNamespace

from zsl_runtime.bundle.checksummed import FileRecord
from zsl_runtime.bundle.manifest import ImageRecipe, TextRecipe
from zsl_runtime.encoders import keys
from zsl_runtime.media.region import Region

MANIFEST = SimpleNamespace(files={"graph": FileRecord(size_bytes=7, sha256="ab")})
RECORD = "FileRecord(size_bytes=7, sha256='ab')"


def test_the_keys_of_encoders():
    image = ImageRecipe(width=224, height=200, resample="bilinear")
    start = f"[2, ImageRecipe(width=224, height=200, resample='bilinear', shortest_edge=None), {RECORD}, None"
    assert keys.image_encoder_key(2, image, MANIFEST, ["graph", "absent"], None) == f"{start}]"
    assert (
        keys.image_encoder_key(2, image, MANIFEST, ["graph", "absent"], "cpu, fp32")
        == f"{start}, 'cpu, fp32']"
    )
    text = TextRecipe(tokenizer="tokenizer.model", length=64, end_token="<eos>", pad_token="<pad>")
    assert keys.text_encoder_key(text, MANIFEST, ["graph"]) == (
        "[TextRecipe(tokenizer='tokenizer.model', length=64, end_token='<eos>', pad_token='<pad>'), "
        f"{RECORD}]"
    )


def test_the_keys_of_entries():
    region, spelt = Region.parse("0,0,0.5,1"), "Region(x=0.0, y=0.0, width=0.5, height=1.0)"
    assert [keys.photo_key("ab", part) for part in (None, region)] == ["ab", f"ab {spelt}"]
    assert [keys.video_key("ab", 2, part, True) for part in (None, region)] == [
        "video 2 ab 2.0 None True",
        f"video 2 ab 2.0 {spelt} True",
    ]
    assert keys.frame_key("0f" * 32) == "frame " + "0f" * 16
    assert [keys.entry_key("ab", hidden) for hidden in (False, True)] == [
        "ab entry 2",
        "ab entry 2 without stamps",
    ]
