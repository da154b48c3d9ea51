"""The fakes may offer only what NVIDIA's own bindings do, under the same names."""

import inspect
import re
from enum import IntEnum

import pytest

import fake_cudart
import fake_tensorrt


def public(owner):
    return {name: own for name, own in vars(owner).items() if not name.startswith("_") or name == "__init__"}


def assert_same_members(fake, real):
    assert {member.name for member in fake} <= set(real.__members__)


def test_the_fake_cuda_runtime_has_the_real_signatures():
    real = pytest.importorskip("cuda.bindings.runtime")
    offered = {name: own for name, own in public(fake_cudart).items() if name.startswith("cuda")}
    assert len(offered) > 25
    for name, own in offered.items():
        if inspect.isfunction(own):
            declared = re.match(r"\w+\((.*)\)", getattr(real, name).__doc__)[1]
            arguments = [part.split(":")[0].split()[-1] for part in declared.split(",") if part]
            assert list(inspect.signature(own).parameters) == arguments, name
        elif inspect.isclass(own):
            assert {member.name: member.value for member in own}.items() <= getattr(
                real, name
            ).__members__.items()
        else:
            assert own == getattr(real, name)


def test_the_fake_tensorrt_has_the_real_signatures():
    trt, checked = pytest.importorskip("tensorrt_rtx"), 0
    for class_name, fake in public(fake_tensorrt).items():
        if not inspect.isclass(fake) or fake.__module__ != fake_tensorrt.__name__:
            continue
        real = getattr(trt, class_name)
        if issubclass(fake, IntEnum):
            assert_same_members(fake, real)
            continue
        for name, own in public(fake).items():
            if inspect.isfunction(own):
                overloads = re.findall(rf"{name}\((self:.*)\) ->", getattr(real, name).__doc__)
                declared = [re.findall(r"(?:^|, )(\w+): ", overload) for overload in overloads]
                assert list(inspect.signature(own).parameters) in declared, (class_name, name)
                checked += 1
            elif inspect.isclass(own):
                assert_same_members(own, getattr(real, name))
            else:
                assert hasattr(real, name)
    assert checked > 20
