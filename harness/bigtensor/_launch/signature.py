"""A kernel's entry name and parameter types.

PTX shows `int` and `unsigned` alike and a pointer as an integer, so a few lines appended to the
source have the compiler write the true types into a constant that is read back from the PTX.
"""

import re
from math import prod

from .._dtypes import C_NAMES
from .devices import MAX_THREADS
from .program import Parameter

PROBE_FILE = "bigtensor-kernel-name"

_DTYPES = list(C_NAMES)
_OTHER, _POINTER, _END = 63, 64, 255
_SPELLINGS = [
    *((spelling, _DTYPES.index(name)) for name, spelling in C_NAMES.items()),
    ("char", _DTYPES.index("int8")),
    ("long", _DTYPES.index("int64")),
    ("unsigned long", _DTYPES.index("uint64")),
]
_CODES = "\n".join(
    f"template <> struct Code<{spelling}> {{ enum {{ value = {code} }}; }};"
    for spelling, code in _SPELLINGS
)


def signature_probe(kernel: str) -> str:
    return f"""
#line 1 "{PROBE_FILE}"
struct __half;
struct __nv_bfloat16;
namespace bigtensor_probe {{
template <class Type> struct Code {{ enum {{ value = {_OTHER} }}; }};
template <class Type> struct Code<const Type> : Code<Type> {{}};
template <class Type> struct Code<Type*> {{
  enum {{ value = {_POINTER} + (Code<Type>::value < {_POINTER} ? Code<Type>::value : {_OTHER}) }};
}};
{_CODES}
template <int Count> struct Codes {{ unsigned char codes[Count]; }};
template <class... Types>
__host__ __device__ constexpr Codes<sizeof...(Types) + 1> describe(void (*)(Types...)) {{
  return {{{{(unsigned char)Code<Types>::value..., {_END}}}}};
}}
}}
extern "C" {{
__device__ auto bigtensor_entry = &{kernel};
__device__ auto bigtensor_codes = bigtensor_probe::describe((decltype(&{kernel}))0);
}}
"""


def probed_entry(ptx: str) -> str | None:
    match = re.search(r"\bbigtensor_entry = (?:generic\()?([\w$]+)", ptx)
    return match[1] if match and match[1] in entry_names(ptx) else None


def entry_names(ptx: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\.entry\s+([\w$]+)", ptx)))


def _header(ptx: str, entry: str) -> str:
    code = re.sub(r"//[^\n]*", "", ptx)
    match = re.search(rf"\.entry\s+{re.escape(entry)}(?![\w$])([^{{;]*)\{{", code)
    return match[1] if match else ""


def max_threads(ptx: str, entry: str) -> int:
    match = re.search(r"\.(?:maxntid|reqntid)\s+([\d, ]+)", _header(ptx, entry))
    return prod(map(int, re.findall(r"\d+", match[1]))) if match else MAX_THREADS


def parameters(ptx: str, entry: str) -> tuple[Parameter, ...]:
    declared = re.findall(r"\.param\b[^,)]*?\.([bsuf])(\d+)\b([^,)]*)", _header(ptx, entry))
    probe = re.search(r"\bbigtensor_codes\[\d+\] = \{([^}]*)\}", ptx)
    codes = [int(code) for code in probe[1].split(",")] if probe else None
    found = []
    for position, (kind, bits, rest) in enumerate(declared):
        length = re.search(r"\[(\d+)\]", rest)
        size = int(bits) // 8 * (int(length[1]) if length else 1)
        from_width = None if length else f"float{bits}" if kind == "f" else f"bits{bits}"
        if codes is None:
            found.append(Parameter(size, from_width, ".ptr" in rest))
            continue
        is_pointer, code = divmod(codes[position], _POINTER)
        dtype = _DTYPES[code] if code != _OTHER else None if is_pointer else from_width
        found.append(Parameter(size, dtype, bool(is_pointer)))
    return tuple(found)
