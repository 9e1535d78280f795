"""Fixed point as NumPy users write it: its results, its code, and its overflows."""

import numpy as np
import pytest
import roneo as ro

i8, u8, i16, u16, i32, u32, i64 = np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64
TARGETS = ["cortex-m4f", "cortex-m3", "cortex-m0", "rv32imc", "aarch64", "x86_64"]


def narrow(x, dtype):
    return np.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


# A function, its operands' type, and the instruction that a Cortex-M4 does it with.
IDIOMS = [
    (lambda a, b: np.clip(a, -32768, 32767), i32, "ssat"),
    (lambda a, b: np.maximum(np.minimum(a, 255), 0), i32, "usat"),
    (lambda a, b: narrow(a, i8), i32, "ssat"),
    (lambda a, b: narrow(a, u16), i32, "usat"),
    (lambda a, b: narrow(a.astype(i32) + b, i16), i16, "qadd16"),
    (lambda a, b: narrow(100 - a.astype(i32), i8), i8, "qsub8"),
    (lambda a, b: narrow(a.astype(i16) - b, u8), u8, "uqsub8"),
    (lambda a, b: narrow(a.astype(i64) + b, i32), i32, "qadd "),
    (lambda a, b: a.astype(i32) * b, i16, "smulbb"),
    (lambda a, b: a.astype(i32) * -23170 + b, i16, "smlabb"),
    (lambda a, b: a * b + a, i32, "mla"),
    (lambda a, b: narrow((a.astype(i32) * b + 0x4000) >> 15, i16), i16, "asr #"),
    (lambda a, b: narrow((a.astype(i64) * b + 2**30) >> 31, i32), i32, "qadd "),
    (lambda a, b: (a.astype(i64) * b >> 32).astype(i32), i32, "smmul"),
    (lambda a, b: (a.astype(i64) * b >> 16).astype(i32), i32, "smull"),
    (lambda a, b: (a.astype(np.uint64) * b >> 32).astype(u32), u32, "umull"),
    (lambda a, b: a >> 15, i32, "asr"),
    (lambda a, b: a // 64, i32, "asr"),
    (lambda a, b: a // 64 + (b << 31), u32, "lsr"),
    (lambda a, b: a % 64, i32, "and"),
]

# Each is one step away from an idiom, and means something else.
NEAR_MISSES = [
    (lambda a, b: np.clip(a, -32767, 32767), i32),
    (lambda a, b: np.clip(a, -128, 127).astype(i16), i32),
    (lambda a, b: narrow(a + b, i16), i32),
    (lambda a, b: narrow(a.astype(i32) + b, i16), u16),
    (lambda a, b: narrow(a.astype(u32) - b, u16), u16),
    (lambda a, b: narrow(a.astype(i32) + 40000, i16), i16),
    (lambda a, b: a.astype(i32) * 32768 + b, i16),
    (lambda a, b: a.astype(i32) * b, u16),
    (lambda a, b: a.astype(u32) * b.astype(u32), i16),
    (lambda a, b: a.astype(i16).astype(i32) * b.astype(i8), i32),
    (lambda a, b: narrow((a.astype(i32) * b + 0x2000) >> 15, i16), i16),
    (lambda a, b: narrow((a.astype(i32) * b + 0x4000) >> 14, i16), i16),
    (lambda a, b: (a.astype(i64) * b >> 33).astype(i32), i32),
    (lambda a, b: (a.astype(i64) * b >> 32).astype(u32), u32),
    (lambda a, b: (a.astype(i16) * b >> 16).astype(i8), i8),
    (lambda a, b: (a >> 32) + (b << 33) + a // -4 + b % -4 + a // -(2**31), i32),
]


def edge_pairs(dtype):
    info = np.iinfo(dtype)
    edges = [info.min, info.min + 1, -40000, -129, -1, 0, 1, 127, 256, 32768, info.max // 2 + 1, info.max]
    edges = np.array([x for x in edges if info.min <= x <= info.max], dtype)
    return [np.resize(x.ravel(), 144) for x in np.meshgrid(edges, edges)]


@pytest.mark.parametrize("target", TARGETS)
def test_idioms_and_near_misses_give_numpys_results(target):
    cases = [case[:2] for case in IDIOMS] + NEAR_MISSES
    operands = [edge_pairs(dtype) for _, dtype in cases]

    def every_case(*flat):
        return [function(*flat[2 * at : 2 * at + 2]) for at, (function, _) in enumerate(cases)]

    flat = [x for pair in operands for x in pair]
    found = ro.compile(every_case, *flat, target=target).instance(on="qemu").step(*flat)
    for at, (ours, numpys) in enumerate(zip(found, every_case(*flat), strict=True)):
        np.testing.assert_array_equal(ours, numpys, err_msg=f"case {at}", strict=True)


@pytest.mark.parametrize("function, dtype, instruction", IDIOMS)
def test_an_idiom_takes_its_instruction_and_no_comparison_or_call(function, dtype, instruction):
    listing = ro.compile(function, dtype(1), dtype(1), target="stm32f4").disassemble()
    assert instruction in listing and " cmp" not in listing, listing
    assert [line for line in listing.splitlines() if line.endswith(":")] == ["step:"], listing


def test_the_ops_are_functions_of_arrays_and_of_traced_values():
    def gain(x):
        louder = ro.saturating_add(x, ro.rounding_multiply(x, 16384))
        return louder, ro.saturating_cast(ro.rounding_right_shift(ro.widening_multiply(x, x), 8), u8)

    x = i16([-32768, -3, 12, 30000])
    for louder, energy in gain(x), ro.jit(gain)(x):
        assert np.asarray(louder).tolist() == [-32768, -4, 18, 32767]
        assert np.asarray(energy).tolist() == [255, 0, 1, 255]
    with pytest.raises(TypeError, match="gives an integer type, not float32"):
        ro.saturating_cast(x, np.float32)


@pytest.mark.parametrize("dtype", [i8, u8, i16])
def test_narrow_weights_take_their_own_size_in_flash(dtype):
    random, info = np.random.default_rng(1), np.iinfo(dtype)
    weights = random.integers(info.min, info.max, (64, 128), endpoint=True).astype(dtype)
    x = random.integers(-100, 100, 128).astype(i8)

    def layer(x):
        return weights.astype(i32) @ x.astype(i32)

    for target in "cortex-m4f", "cortex-m0":
        program = ro.compile(layer, x, target=target)
        assert program.report.const_bytes < weights.nbytes + 64 and program.report.code_bytes < 4096
        np.testing.assert_array_equal(program.instance(on="qemu").step(x), layer(x))


def explained(function, *inputs):
    explanation = ro.compile(function, *inputs).explain(*inputs)
    return explanation and str(explanation).split(": ", 1)[1].split(", which")[0]


@pytest.mark.parametrize(
    "function, x, expected",
    [
        (lambda x: (x + x) // 2, i16(30000), "add(30000, 30000) overflows int16 and gives -5536"),
        (lambda x: (x * x + x).astype(float) > 0, i8(16), "multiply(16, 16) overflows int8 and gives 0"),
        (lambda x: abs(x), i8(-128), "absolute(-128) overflows int8 and gives -128"),
        (lambda x: x - 2, u32(1), "subtract(1, 2) overflows uint32 and gives 4294967295"),
        (lambda x: x << 4, i16(4096), "left_shift(4096, 4) overflows int16 and gives 0"),
        (lambda x: x.astype(i8), i32(300), "cast(300) overflows int8 and gives 44"),
        (lambda x: x.astype(i16), np.float32(4e4), "cast(40000.0) overflows int16 and gives 32767"),
        (lambda x: np.where(x + x > 0, 1.0, 2.0), i8(64), "add(64, 64) overflows int8"),
        (lambda x: ro.cond(x + x > 0, lambda: 1.0, lambda: 2.0), i8(64), "add(64, 64) overflows int8"),
        (lambda x: x[x[0] * x[1]], i8([16, 16]), "multiply(16, 16) overflows int8"),
        (lambda x: (x * x)[::-1][0], i8([20, 2, 12]), "multiply(12, 12) overflows int8"),
        (lambda x: x @ x, i16([150, 150]), "overflows int16 and gives -20536"),
        (lambda x: ro.widening_multiply_add(x, x, i32(2**30)), i16(-32768), "overflows int32 and gives -2"),
        (lambda x: (x * x)[1], i8([20, 2, 12]), None),
        (lambda x: np.where(x > 0, x, x + x), i8(100), None),
        (lambda x: (x + x) & 15, u8(200), None),
        (lambda x: (x * 1664525 + 1013904223) >> 8, u32(2**31), None),
        (lambda x: ro.saturating_add(x, x) - x, i8(100), None),
        (lambda x: x.astype(i16), np.float32(-2.7), None),
    ],
)
def test_explain_names_the_first_overflow_that_reaches_an_output(function, x, expected):
    found = explained(function, x)
    assert found is None if expected is None else expected in found
