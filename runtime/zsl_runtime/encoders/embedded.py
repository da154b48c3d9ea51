from zsl_runtime.encoders.part import Part as Embedded

__all__ = ["Embedded"]
