"""The verifier cannot import `packaging`, so it is held to the same answers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from verify.requirement import parse_requirement
from verify.versions import parse, same_version, satisfies

releases = st.lists(st.integers(0, 2), min_size=2, max_size=3).map(lambda n: ".".join(map(str, n)))
suffixes = st.sampled_from(["", "", "a1", "rc1", ".post1", ".dev1", "rc1.dev2"])
public = st.builds("{}{}".format, releases, suffixes)
versions = st.builds("{}{}".format, public, st.sampled_from(["", "", "+cu118"]))
clauses = st.one_of(
    st.builds("{}{}".format, st.sampled_from(["<", ">"]), releases),
    st.builds("{}{}".format, st.sampled_from(["<=", ">=", "~="]), public),
    st.builds("{}{}".format, st.sampled_from(["==", "!="]), versions),
    st.builds("{}{}.*".format, st.sampled_from(["==", "!="]), releases),
)


@settings(max_examples=400)
@given(versions, st.lists(clauses, max_size=2).map(",".join))
def test_specifiers_agree_with_packaging(version, specifiers):
    expected = SpecifierSet(specifiers).contains(version, prereleases=True)
    assert satisfies(version, specifiers) == expected


@given(public, public)
def test_order_agrees_with_packaging(one, other):
    assert (parse(one) < parse(other)) == (Version(one) < Version(other))
    assert same_version(one, other) == (Version(one) == Version(other))


@pytest.mark.parametrize("extra", ["", "with-cuda"])
@pytest.mark.parametrize(
    "line",
    [
        "numpy",
        "NumPy (>=1.22, <2)",
        'ml_dtypes>=0.5; python_version >= "3.9"',
        "scipy>=1.11.1 ; python_version<'3.10'",
        'nvidia-cublas-cu12==12.3.4.1.*; extra == "with_cuda"',
        'cuda-toolkit[cublas, cufft]==13.0.2; platform_system == "Linux"',
        'a; (sys_platform == "win32" or os_name != "nt") and extra == "with-cuda"',
        'a; sys_platform == "linux" or os_name == "nt" and python_version < "3"',
        'a; "lin" in sys_platform and platform_machine not in "ppc64le s390x"',
        'a @ file:///wheels/a.whl ; python_full_version != "2.7.*"',
    ],
)
def test_lines_agree_with_packaging(line, extra):
    ours, theirs = parse_requirement(line), Requirement(line)
    assert ours.name == theirs.name.lower().replace("_", "-")
    assert (set(ours.extras), SpecifierSet(ours.specifiers)) == (theirs.extras, theirs.specifier)
    assert ours.applies(extra) == (not theirs.marker or theirs.marker.evaluate({"extra": extra}))


@pytest.mark.parametrize("marker", ["exit()", "nonsense == '1'", "os_name ==", "1"])
def test_a_malformed_marker_is_refused_and_never_run(marker):
    with pytest.raises(ValueError, match="marker"):
        parse_requirement(f"a; {marker}").applies()
