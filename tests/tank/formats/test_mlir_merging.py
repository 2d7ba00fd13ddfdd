import pytest

from tank.formats.mlir_merging import merge, only_function

pytestmark = pytest.mark.fast

PLAIN = """module {
  func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
    return %x : tensor<2xi32>
  }
}
"""
WITH_CONSTANT = """module {
  func.func @"odd name"() -> tensor<1xi8> {
    %0 = arith.constant dense_resource<w> : tensor<1xi8>
    return %0 : tensor<1xi8>
  }
}

{-#
  dialect_resources: {
    builtin: {
      w: "0x01000000DATA"
    }
  }
#-}
"""
SECOND = "  func.func @other() {\n    return\n  }\n}"


def test_functions_and_constants_of_one_name_are_kept_apart():
    texts = [PLAIN, PLAIN, *(WITH_CONSTANT.replace("DATA", data) for data in ("0A", "0B"))]

    merged = merge([only_function(text) for text in texts])

    assert merged.entries == ["main", "main_1", "odd name", "odd name_3"]
    lines = merged.text.splitlines()
    assert "dense_resource<f3_0>" in lines[merged.lines[3][1] - 1]
    assert lines[-5:-3] == ['      f2_0: "0x010000000A",', '      f3_0: "0x010000000B"']


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("\n}", f"\n{SECOND}"),
        PLAIN.replace("func @", "func private @"),
        PLAIN.replace("module {", "module attributes {a.b = 1} {"),
        PLAIN.replace("module {", "module {\n  util.global private @g : i32"),
        PLAIN.replace("    return", "    call @main(%x)\n    return"),
        PLAIN.replace("@main", "@__init"),
        f"#map = affine_map<(d0) -> (d0)>\n{PLAIN}",
        WITH_CONSTANT.replace("DATA", "0A").replace("<w>", "<__elided__>"),
        "",
    ],
)
def test_a_module_with_anything_besides_one_public_function_is_not_merged(text):
    assert only_function(text) is None


def test_only_errors_within_a_function_blame_it():
    merged = merge([only_function(PLAIN)] * 4)
    said = (
        "b.mlir:1:1: error: of the module\n"
        "b.mlir:2:3: warning: of the first\n"
        "b.mlir:5:3: error: of the second's first line\n"
        "b.mlir:8:3: note: called from the third\n"
        "other.mlir:9:3: error: of another file\n"
        "b.mlir:13:3: error: of the fourth's last line\n"
    )

    assert merged.blamed(said, "b.mlir") == {1, 3}
