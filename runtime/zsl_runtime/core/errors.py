"""Failures that a user can act on. Each message says what went wrong and how to fix it."""


class ZslError(Exception):
    """Base of every error that zsl-edge raises on purpose."""


class LabelError(ZslError):
    """A label, a label file or a prompt cannot be used."""


class DataError(ZslError):
    """A data set, or a table that describes classes, cannot be used."""


class BundleError(ZslError):
    """A bundle or checkpoint cannot be opened or written."""


class DamagedBundleError(BundleError):
    """A bundle's or checkpoint's files are not the ones that were written."""


class DeviceError(ZslError):
    """A device cannot be used, or has stopped working."""


class PassedOverGpuError(DeviceError):
    """No GPU runs an encoder from the cache, which can as well convert a faster one for the CPU."""


class OutOfGpuMemoryError(DeviceError):
    def __init__(self) -> None:
        super().__init__("the GPU is out of memory. Close other programs that use it")


class ImageError(ZslError):
    """One image cannot be classified. It becomes an error row."""


class VideoError(ZslError):
    """A video file or a camera cannot be read. It becomes an error row."""


def cause_of(error: BaseException) -> str:
    """An exception in a few words, without the errno and path that Python adds."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) or type(error).__name__
