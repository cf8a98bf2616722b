"""The parts of a C header that hold the user's text: the names, and the way from a category to its code."""

import itertools
from collections import Counter
from collections.abc import Mapping

from cbp._data.categories import UNSEEN
from cbp._data.schema import Schema
from cbp._data.values import Value, folded
from cbp.export._metadata import spelled

LONGEST_LITERAL = 4095  # bytes; all that C99 promises
NUL = b"\xc0\x80"  # within a category, as in Java's modified UTF-8; a real one would end the string
# An octal escape for every byte that could end the string, or start an escape, trigraph or comment.
_ESCAPES = [chr(b) if 32 <= b < 127 and b not in b'"\\?*/' else f"\\{b:03o}" for b in range(256)]

_NAMES = """\
/* {comment} */
static inline const char *{function}(long i) {{
{strings}
    return i >= 0 && i < {count} ? texts[i] : "";
}}
"""
_CODE = """\
/* x[column] for a category in UTF-8: its code, {new} if it is new, or NaN if it is NULL or blank. Spacing and case in
   ASCII are ignored, as in the model. A column that has no categories gives infinity, and so NaN outputs. */
static inline {real} {name}_code(long column, const char *text) {{
    /* Each column has two sorted runs of texts: those to be matched as they are, and those in lower case. */
    static const long runs[] = {{
{runs}
    }};
{strings}
    static const long codes[] = {{
{codes}
    }};
    if (column < 0 || column >= {name}_INPUTS || runs[2 * column] == runs[2 * column + 2]) return ({real})INFINITY;
    while (text && ({is_space})) text++;
    if (!text || !*text) return ({real})NAN;
    for (long run = 2 * column; run < 2 * column + 2; run++) {{
        for (long low = runs[run], high = runs[run + 1]; low < high;) {{
            const long middle = (low + high) / 2;
            const char *a = text, *b = texts[middle];
            int letter, order;
            do {{
                for (letter = 0; {is_space_a}; a++) letter = ' ';
                letter = !*a ? 0 : letter ? letter : (unsigned char)*a++;
                if (run % 2 && letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
                order = letter - (unsigned char)*b++;
            }} while (letter && !order);
            if (!order) return ({real})codes[middle];
            if (order < 0) high = middle;
            else low = middle + 1;
        }}
    }}
    return {new};
}}
"""
_IS_SPACE = "(*{0} >= 9 && *{0} <= 13) || (*{0} >= 28 && *{0} <= 32)"  # as for str.split


def _strings(texts: list[bytes]) -> str:
    """Declares the array `texts`. One that is too long for a literal gets an array of its own."""
    arrays, items = [], []
    for i, text in enumerate(texts):
        if len(text) <= LONGEST_LITERAL:
            items.append('"' + "".join(_ESCAPES[b] for b in text) + '"')
        else:
            arrays.append(f"    static const unsigned char text{i}[] = {{\n{_rows([*text, 0])}\n    }};")
            items.append(f"(const char *)text{i}")
    return "\n".join([*arrays, "    static const char *const texts[] = {", *(f"        {i}," for i in items), "    };"])


def _rows(numbers: list[int]) -> str:
    return "\n".join(f"        {', '.join(map(str, numbers[i : i + 16]))}," for i in range(0, len(numbers), 16))


def names_function(function: str, comment: str, names: list[str]) -> str:
    strings = _strings([name.encode() for name in names])
    return _NAMES.format(function=function, comment=comment, strings=strings, count=len(names))


def _spellings(value: Value) -> list[str]:
    """The usual ones, since C does not parse numbers or fold the case of other alphabets."""
    text = spelled(value)
    if isinstance(value, str):
        cases = {text, text.lower(), text.upper(), text.title(), folded(text)}
        return [one for one in cases if folded(one) == folded(text)]
    return [text, str(int(value)), f"{int(value)}.0"] if value == int(value) else [text]


def _runs(known: Mapping[Value, int]) -> list[list[tuple[bytes, int]]]:
    """Case matters only among categories that differ in nothing else."""
    alike = Counter(folded(spelled(value)) for value in known)
    exact: dict[bytes, int] = {}
    lower: dict[bytes, int] = {}
    for value, code in known.items():
        if alike[folded(spelled(value))] > 1:
            exact[spelled(value).encode()] = code
        else:
            lower |= {text.encode().lower(): code for text in _spellings(value)}
    return [sorted((text.replace(b"\0", NUL), code) for text, code in run.items()) for run in (exact, lower)]


def code_function(name: str, real: str, schema: Schema) -> str:
    runs = [run for at in range(schema.columns) for run in _runs(schema.categories.get(at, {}))]
    texts, codes = map(list, zip(*itertools.chain(*runs), strict=True))
    return _CODE.format(
        name=name,
        real=real,
        new=UNSEEN,
        runs=_rows([0, *itertools.accumulate(map(len, runs))]),
        strings=_strings(texts),
        codes=_rows(codes),
        is_space=_IS_SPACE.format("text"),
        is_space_a=_IS_SPACE.format("a"),
    )
