import shutil
from concurrent.futures import ThreadPoolExecutor

from helpers import flip_a_byte, label_options, rows_of, run


def test_two_first_runs_convert_once_and_damage_is_repaired(pretrained, cache_home, photos, tmp_path):
    cache = tmp_path / "cache"
    shutil.copytree(cache_home / "zsl-edge/text", cache / "zsl-edge/text")  # spares encoding the nouns again
    bundles, model = cache / "zsl-edge/bundles", pretrained.folder.name.rpartition("-")[0]
    earlier, kept = [f"{model}-2", f"{model}-fast-1"], [f"{model}-99", "photos-2"]
    for name in (*earlier, *kept):
        (bundles / name).mkdir(parents=True)

    def classify(_=None):
        result = run("classify", photos / "cat.jpg", *label_options(), env={"XDG_CACHE_HOME": str(cache)})
        assert (result.returncode, rows_of(result)[0]["label"]) == (0, "cat")
        return result.stderr

    with ThreadPoolExecutor() as pool:
        assert "".join(pool.map(classify, range(2))).count("Converting the pretrained model") == 1
    assert "Converting" not in classify()
    assert {path.name for path in bundles.iterdir() if path.is_dir()} == {pretrained.folder.name, *kept}

    flip_a_byte(next(cache.glob("zsl-edge/bundles/*/noun_vectors.npy")))
    assert "is damaged, so it is converted again" in classify()
    shutil.rmtree(cache)
