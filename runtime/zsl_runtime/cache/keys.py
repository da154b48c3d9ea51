"""A bundle's files as cache keys spell them. Changing a character of that drops users' caches."""

from collections.abc import Sequence

from zsl_runtime.bundle.manifest import Manifest


def files_key(manifest: Manifest, names: Sequence[str]) -> str:
    return ", ".join(
        f"FileRecord(size_bytes={file.size_bytes}, sha256={file.sha256!r})" if file else "None"
        for file in map(manifest.files.get, names)
    )
