import shutil
import subprocess

import numpy as np
import pytest
from export_cases import (
    AMOUNT,
    COMPOSITES,
    EXPORTED,
    X,
    assembled,
    assert_matches,
    far_out,
    looked_up,
    refused,
    train,
    trained,
    with_missing,
)

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wconversion", "-Wdouble-promotion", "-Werror"]
C, CPP = ["-x", "c", "-std=c99"], ["-x", "c++", "-std=c++11"]
LANGUAGES = {"gcc": C, "clang": C, "g++": CPP, "clang++": CPP}
AWKWARD = ["*/ int broken; /*", "trigraph ??/", "back\\\nslash\\", '"; //', "größe 日本 \u202e", "%s\t1", "\x017", "@"]


@pytest.fixture(params=LANGUAGES)
def compiler(request):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    return request.param


def build(compiler, folder, headers, main, *flags):
    includes = "".join(f'#include "{header}.h"\n' for header in headers)
    (folder / "main.c").write_text(f"{includes}#include <stdio.h>\nint main(void) {{\n{main}\nreturn 0;\n}}\n")
    command = [compiler, *LANGUAGES[compiler], *STRICT, *flags, "main.c", "-o", "main", "-lm"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def printed(compiler, folder, headers, main, *flags, numbers=()):
    built = build(compiler, folder, headers, main, *flags)
    assert built.returncode == 0, built.stderr
    given = " ".join(map(repr, numbers)).encode()
    return subprocess.run([folder / "main"], input=given, capture_output=True, check=True).stdout.decode()


def printing_outputs(name, rows):
    return f"""for (int row = 0; row < {rows}; row++) {{
        double x[{name}_INPUTS], out[{name}_OUTPUTS];
        for (int i = 0; i < {name}_INPUTS; i++) if (scanf("%lf", x + i) != 1) return 1;
        {name}_outputs(x, out);
        for (int i = 0; i < {name}_OUTPUTS; i++) printf("%.17g ", out[i]);
    }} puts("");"""


def check_in_one_program(compiler, folder, cases, *flags):
    names, main, numbers = [f"m{i}" for i in range(len(cases))], "", []
    for name, (model, usual) in zip(names, cases, strict=True):
        model.to_c(folder / f"{name}.h", name)
        rows = np.vstack([usual, with_missing(usual), far_out(usual), refused(usual)])
        main += printing_outputs(name, len(rows))
        numbers += rows.ravel().tolist()
    lines = printed(compiler, folder, names * 2, main, *flags, numbers=numbers).splitlines()
    for line, (model, usual) in zip(lines, cases, strict=True):
        outputs = np.array(line.split(), float).reshape(-1, model.outputs(usual).shape[1])
        near, missing, far, unusable = np.split(outputs, [len(usual), len(usual) + 20, -len(refused(usual))])
        assert_matches(missing, model, with_missing(usual))
        assert_matches(near, model, usual)
        assert_matches(far, model, far_out(usual))
        assert np.isnan(unusable).all()


def test_the_headers_of_all_kinds_of_model_share_a_file_and_give_the_outputs(compiler, tmp_path):
    check_in_one_program(compiler, tmp_path, [make() for make in EXPORTED.values()])


def test_optimised_code_is_clean_and_right(compiler, tmp_path):
    cases = [
        trained("missing and steps", "float32"),
        trained("classes"),
        looked_up("missing"),
        *map(assembled, COMPOSITES),
    ]
    check_in_one_program(compiler, tmp_path, cases, "-O2")


def test_labels_come_out_as_they_went_in(compiler, tmp_path):
    model = train(X, np.resize([*AWKWARD, "é" * 3000], len(X)), task="classification")
    model.to_c(tmp_path / "model.h")
    main = 'for (long i = -1; i <= model_OUTPUTS; i++) printf("%s|", model_label(i));'
    labels = model.classes.tolist()
    assert printed(compiler, tmp_path, ["model"], main).split("|") == ["", *labels, "", ""]


def test_column_names_come_out_as_they_went_in(compiler, tmp_path):
    table = pytest.importorskip("pandas").DataFrame(np.tile(X, 3)[:, : len(AWKWARD)], columns=AWKWARD)
    train(table, AMOUNT).to_c(tmp_path / "model.h")
    main = 'for (long i = 0; i < model_INPUTS; i++) printf("%s|", model_column(i));'
    assert printed(compiler, tmp_path, ["model"], main).split("|") == [*AWKWARD, ""]


def test_keywords_and_names_that_look_alike_are_fine(compiler, tmp_path):
    names, (model, X) = ["int", "class", "exp", "NAN", "x", "a", "A", "a_outputs", "a_label"], trained("one column")
    for i, name in enumerate(names):
        model.to_c(tmp_path / f"{i}.h", name=name)
    main = "".join(printing_outputs(name, 1) for name in names)
    outputs = printed(compiler, tmp_path, range(len(names)), main, numbers=X[: len(names), 0].tolist())
    np.testing.assert_allclose(np.array(outputs.split(), float), model.predict(X[: len(names)]))


def test_two_models_under_one_name_do_not_compile(compiler, tmp_path):
    trained("hidden relu")[0].to_c(tmp_path / "first.h")
    trained("hidden tanh")[0].to_c(tmp_path / "second.h")
    assert "redefinition" in build(compiler, tmp_path, ["first", "second"], "").stderr


def test_fast_math_is_refused_only_where_it_would_hide_missing_values(compiler, tmp_path):
    trained("missing")[0].to_c(tmp_path / "imputing.h")
    trained("robust")[0].to_c(tmp_path / "whole.h")
    assert "fills in NaN" in build(compiler, tmp_path, ["imputing"], "", "-ffast-math").stderr
    assert "fills in NaN" not in build(compiler, tmp_path, ["whole"], "", "-ffast-math").stderr


def test_tables_of_complete_columns_work_under_fast_math(compiler, tmp_path):
    model, rows = looked_up("numbers")
    model.to_c(tmp_path / "model.h")
    main, flags = printing_outputs("model", len(rows)), ["-O2", "-ffast-math"]
    flags += ["-Wno-error"] if "clang" in compiler else []  # which warns of each NAN
    outputs = printed(compiler, tmp_path, ["model"], main, *flags, numbers=rows.ravel().tolist())
    assert_matches(np.array(outputs.split(), float)[:, None], model, rows)


@pytest.mark.parametrize("name", ["", "2fast", "my model", "a-b", "größe", "a\n", "a*/", None, 3])
def test_a_name_that_is_no_identifier_is_refused(name, tmp_path):
    with pytest.raises(ValueError, match="name must be a C identifier"):
        trained("classes")[0].to_c(tmp_path / "model.h", name=name)
    assert not list(tmp_path.iterdir())
