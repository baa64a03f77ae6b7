import pytest

from faultcuda._records.names import plain_name, short_name

LONG = "std::vector<std::pair<unsigned long, std::basic_string<char, std::char_traits<char>, std::allocator<char> > > >"


@pytest.mark.parametrize(
    ("function", "plain"),
    [
        ("void ops::gather<float>(float*) const", "ops::gather"),
        ("(anonymous namespace)::A_B_Test::TestBody()", "A_B_Test::TestBody"),
        ("A_Test::TestBody()::{lambda()#1}::operator()() const", "A_Test::TestBody::{lambda#1}::operator()"),
        ("void ops::apply<A_Test::TestBody()::{lambda()#1}>(int)", "ops::apply"),
        ("bool operator<(A, B)", "operator<"),
    ],
)
def test_a_plain_name_has_no_types(function, plain):
    assert plain_name(function) == plain


@pytest.mark.parametrize(
    ("function", "short"),
    [
        ("void ops::gather<float>(float*)", "void ops::gather<float>(float*)"),
        (
            f"void Table<{LONG} >::fill<int>({LONG} const&, int)",
            "void Table<...>::fill<...>(std::vector<...> const&, int)",
        ),
        (f"fill({', '.join(['unsigned long'] * 9)})", "fill(...)"),
        ("a::" * 50 + "fill", f"...{'a::' * 31}fill"),
    ],
)
def test_a_short_name_fits_a_line(function, short):
    assert short_name(function) == short
