"""Every public function, class and method documents its parameters, and has an example that runs."""

import doctest
import inspect
import re
from functools import cached_property

import pytest
from distributed import Client

import wgpukernels as wk
from wgpukernels.integrations import dask, sklearn
from wgpukernels.runtime import device

# Only the library calls these constructors, so their parameters are not public.
PRIVATE_CONSTRUCTORS = (wk.DeviceArray, wk.Filter)


def is_ours(function):
    return inspect.isfunction(function) and function.__module__.startswith("wgpukernels")


def public_objects():
    """Give the public callables and the properties by name. A method that classes share is listed once."""
    callables, properties = {}, {}
    for prefix, package in (("", wk), ("sklearn.", sklearn), ("dask.", dask)):
        for name in package.__all__:
            callables[prefix + name] = public = getattr(package, name)
            for attribute, member in inspect.getmembers_static(public) if inspect.isclass(public) else ():
                if attribute.startswith("_") and attribute != "__call__":
                    continue
                label, function = f"{prefix}{name}.{attribute}", getattr(member, "__func__", member)
                if isinstance(member, property | cached_property):
                    if is_ours(member.fget if isinstance(member, property) else member.func):
                        properties[label] = member
                elif is_ours(function) and function not in callables.values():
                    callables[label] = function
    return callables, properties


CALLABLES, PROPERTIES = public_objects()


def docstring(name):
    """Unlike `inspect.getdoc`, this does not fall back on the docstring of a base class."""
    return inspect.cleandoc(CALLABLES[name].__doc__ or "")


def sections(name):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring(name), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def entries(section):
    """Give the names that a section describes, from lines such as `a, b : int` and `**kwargs`."""
    lines = re.findall(r"^[\w*][^:\n]*", section, re.MULTILINE)
    return {name.strip(" *") for line in lines for name in line.split(",")}


def parameters(public):
    if public in PRIVATE_CONSTRUCTORS or public is wk.DeviceError:
        return set()
    return set(inspect.signature(public).parameters) - {"self", "cls"}


@pytest.fixture
def client():
    options = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with Client(processes=False, n_workers=1, threads_per_worker=1, **options) as client:
        yield client


def test_every_kind_of_member_is_found():
    assert {"FlatIndex.add", "HNSWIndex.from_faiss", "Kernel.__call__"} <= CALLABLES.keys()
    assert {"sklearn.KMeans.transform", "dask.ShardedIndex.search"} <= CALLABLES.keys()
    assert "DeviceArray.shape" in PROPERTIES


@pytest.mark.parametrize("name", CALLABLES)
def test_the_parameters_are_documented(name):
    public, found = CALLABLES[name], sections(name)
    # A result class describes its fields as attributes.
    heading = "Attributes" if inspect.isclass(public) and "Parameters" not in found else "Parameters"
    documented = entries(found.get(heading, ""))
    assert not parameters(public) - documented
    assert heading == "Attributes" or not documented - parameters(public)


@pytest.mark.parametrize("name", CALLABLES)
def test_the_example_runs(name, request, monkeypatch, tmp_path):
    assert ">>> " in sections(name).get("Examples", "")
    if name == "profile":
        request.getfixturevalue("timestamps")
    if name.startswith("dask.ShardedIndex"):
        request.getfixturevalue("client")
    # An example may write files, or choose another device.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(device, "_current", device.current_device())
    # It starts with no names, so it must import whatever it uses.
    example, report = doctest.DocTestParser().get_doctest(docstring(name), {}, name, None, 0), []
    results = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert not results.failed, "".join(report)


@pytest.mark.parametrize("name", PROPERTIES)
def test_a_property_is_described(name):
    assert PROPERTIES[name].__doc__
