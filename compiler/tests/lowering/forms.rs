//! Kernels as text and as bytes.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use roneo::Options;
use roneo::kernel::Kernel;
use roneo_stencil_db::Archive;

use crate::harness::{WIDTHS, seeds};
use crate::random::{self, Style};

const NARROW: &str = "\
fixed 80
@0: 64 = fixed 0
@1: 16 = fixed 64
%0: int32x8 = constant 0
%1 = loop 4
  %2: int32x8 = carry %0
  %3: int8x16 = load @0[0 + 16 * %1]
  %4: uint8x16 = constant 3
  %5: int8x16 = permute %3, %3 by %4
  %6: int8x8 = odd 1 of %3, %5
  %7: int32x8 = cast(%6)
  %8: int32x8 = add(%2, %7)
  next %2, %8
repeat
%11: int16x8 = cast(%8)
store @1[0], %11
";

#[test]
fn every_kernel_of_every_pass_reads_back() {
    let mut words = std::collections::BTreeSet::new();
    for (seed, target) in seeds(40).zip(WIDTHS.into_iter().cycle()) {
        random::assert_holds(seed, if seed % 2 == 0 { Style::Everything } else { Style::Scalars }, |graph| {
            let (stages, ops) = (graph.stages(target, &Options::default()).unwrap(), &graph.ops);
            for text in stages.passes.iter().filter_map(|pass| pass.kernel.as_ref()) {
                let kernel = Kernel::parse(text, ops).unwrap();
                assert_eq!(&kernel.display(ops).to_string(), text);
                assert_eq!(
                    &Kernel::from_bytes(&kernel.to_bytes(ops), ops).unwrap().display(ops).to_string(),
                    text
                );
                words.extend(
                    text.split_whitespace()
                        .filter(|word| word.chars().all(char::is_lowercase))
                        .map(String::from),
                );
            }
            Ok(())
        });
    }
    for word in
        ["loop", "carry", "until", "if", "clamp", "splat", "broadcast", "even", "reinterpret", "local"]
    {
        assert!(words.contains(word), "no kernel has `{word}`");
    }
}

#[test]
fn lanes_may_have_any_width_and_a_target_refuses_those_that_it_lacks() {
    let archive = Archive::find("x86_64-v3").unwrap();
    let kernel = Kernel::parse(NARROW, archive.ops()).unwrap();
    assert_eq!(kernel.display(archive.ops()).to_string(), NARROW);
    let error = roneo::backend::compile(&kernel, &[], &archive).unwrap_err().to_string();
    assert!(error.contains("has no stencil for"), "{error}");
}

#[test]
fn a_wrong_kernel_is_refused_with_its_place() {
    let archive = Archive::find("x86_64").unwrap();
    for (old, new, message) in [
        ("store @1[0], %11", "store @1[0], %1", "instruction 12: an operand is not in scope"),
        ("store @1[0]", "store @1[0 + 4 * %1]", "instruction 12: a term is no open loop"),
        ("  next %2, %8\n", "", "instruction 9: it ends no loop, or one whose carries"),
        ("next %2, %8", "next %2, %3", "instruction 9: its kind does not follow"),
        ("%7: int32x8", "%7: int32x4", "instruction 7: its kind does not follow"),
        ("repeat\n", "end\n", "instruction 9: a next value is not at a loop's end"),
        ("loop 4", "loop 0", "instruction 1: its kind does not follow"),
        ("int8x16 = load", "int8x12 = load", "its lanes are no power of two"),
        ("16 = fixed 64", "32 = fixed 64", "a fixed buffer passes"),
        ("load @0", "load @7", "line 7: @7 is not defined above"),
    ] {
        let error = Kernel::parse(&NARROW.replace(old, new), archive.ops()).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_damaged_kernel_is_refused_or_still_prints() {
    let archive = Archive::find("x86_64").unwrap();
    let (ops, mut rng, mut refused) = (archive.ops(), SmallRng::seed_from_u64(0), 0);
    let forms = [Kernel::parse(NARROW, ops).unwrap().to_bytes(ops), NARROW.into()];
    for case in 0..20_000 {
        let mut damaged = forms[case % 2].clone();
        let (at, from) = (rng.random_range(0..damaged.len()), rng.random_range(0..damaged.len()));
        damaged[at] = if rng.random() {
            damaged[from]
        } else {
            damaged[at].wrapping_add_signed(rng.random_range(-2..3))
        };
        let read = match case % 2 {
            0 => Kernel::from_bytes(&damaged, ops),
            _ => Kernel::parse(&String::from_utf8_lossy(&damaged), ops),
        };
        match read {
            Ok(kernel) => drop(Kernel::parse(&kernel.display(ops).to_string(), ops).unwrap()),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 10_000, "{refused}");
}
