//! The assembler, against a disassembler that we did not write.

use roneo_stencil_db::{
    Archive, Assembler, Error, Implementation, Kind, Operands, Primitive, Reg, StencilId, disassemble,
};
use roneo_types::DType::F32;

use crate::contents::forms;

fn primitive(archive: &Archive, wanted: Primitive) -> StencilId {
    archive.repertoire().primitives().iter().find(|(primitive, ..)| *primitive == wanted).unwrap().1
}

fn text(archive: &Archive, stencil: StencilId, operands: &Operands) -> String {
    let mut assembler = Assembler::new(archive);
    assembler.emit(stencil, operands).unwrap();
    let end = assembler.position() as usize;
    let linked = assembler.finish(&[]).unwrap();
    let instructions = disassemble(archive.platform(), &linked.bytes[..end], 0);
    instructions.into_iter().map(|instruction| instruction.text).collect::<Vec<_>>().join("; ")
}

#[test]
fn holes_take_every_choice_of_registers_though_few_were_sampled() {
    for (target, mnemonic) in [("x86_64-v3", "vsubss"), ("aarch64", "fsub"), ("cortex-m4f", "vsub.f32")] {
        let archive = Archive::find(target).unwrap();
        let (floats, stencil) =
            (archive.machine().float, forms(&archive, "subtract", &[F32, F32], F32, 1)[0].stencil);
        let name = |reg: Reg| archive.machine().register_names[usize::from(reg.0)].replace('v', "s");
        for (result, a) in
            floats.iter().flat_map(|result| floats.without(result).iter().map(move |a| (result, a)))
        {
            for b in floats.without(result).iter() {
                let operands = Operands { result, inputs: [a, b, Reg(0)], ..Operands::default() };
                assert_eq!(
                    text(&archive, stencil, &operands),
                    format!("{mnemonic} {}, {}, {}", name(result), name(a), name(b))
                );
            }
        }
    }
}

#[test]
fn an_offset_takes_the_shortest_encoding_that_holds_it() {
    let archive = Archive::find("cortex-m3").unwrap();
    let (load, machine) = (primitive(&archive, Primitive::Load(Kind::scalar(F32))), archive.machine());
    let at = |base, number| {
        text(&archive, load, &Operands { result: Reg(2), base, number, ..Operands::default() })
    };
    assert_eq!(at(machine.frame, 0), "ldr r2, [r7]");
    assert_eq!(at(machine.frame, 124), "ldr r2, [r7, #0x7c]");
    assert_eq!(at(machine.frame, 128), "ldr.w r2, [r7, #0x80]");
    assert_eq!(at(machine.constants, 4092), "ldr.w r2, [r8, #0xffc]");
}

#[test]
fn a_narrow_store_leaves_its_register_alone() {
    let archive = Archive::find("aarch64").unwrap();
    let store = primitive(&archive, Primitive::Store(Kind::scalar(roneo_types::DType::I32)));
    assert_eq!(
        text(&archive, store, &Operands { base: archive.machine().frame, ..Operands::default() }),
        "str w0, [x19]"
    );
}

#[test]
fn operands_that_a_field_does_not_take_are_refused() {
    let archive = Archive::find("cortex-m4f").unwrap();
    let (load, machine) = (primitive(&archive, Primitive::Load(Kind::scalar(F32))), archive.machine());
    let good = Operands {
        result: machine.float.first().unwrap(),
        base: machine.frame,
        number: 1020,
        ..Operands::default()
    };
    let mut assembler = Assembler::new(&archive);
    assembler.emit(load, &good).unwrap();
    for bad in [
        Operands { number: 1024, ..good },
        Operands { number: 2, ..good },
        Operands { result: machine.frame, ..good },
        Operands { result: Reg(good.result.0 + 64), ..good },
        Operands { base: good.result, ..good },
    ] {
        assert!(matches!(assembler.emit(load, &bad), Err(Error::Operand { .. })), "{bad:?}");
    }
    assert!(assembler.emit(StencilId(archive.stencil_count()), &good).is_err());
    assert!(assembler.emit(primitive(&archive, Primitive::Repeat), &Operands::default()).is_err());
    let label = assembler.label();
    assert!(assembler.branch(load, &good, label).is_err());
}

#[test]
fn a_branch_needs_a_label_within_its_reach() {
    let archive = Archive::find("aarch64").unwrap();
    let [copy, repeat] = [Primitive::MoveInt, Primitive::Repeat].map(|wanted| primitive(&archive, wanted));
    let finish = |body: u32, bind: bool| {
        let mut assembler = Assembler::new(&archive);
        let top = assembler.label();
        if bind {
            assembler.bind(top);
        }
        (0..body)
            .try_for_each(|_| assembler.emit(copy, &Operands { result: Reg(1), ..Operands::default() }))?;
        assembler.branch(repeat, &Operands::default(), top)?;
        assembler.finish(&[])
    };
    assert!(matches!(finish(1, false), Err(Error::UnboundLabel)));
    assert!(finish((1 << 18) - 1, true).is_ok());
    assert!(finish(1 << 18, true).unwrap_err().to_string().contains("too large for aarch64"));
}

#[test]
fn a_routine_is_linked_once_and_only_if_called() {
    let archive = Archive::find("cortex-m4f").unwrap();
    let overload = archive.ops().named("rint", &[F32], F32).unwrap();
    let Some(Implementation::Call(call)) = archive.repertoire().implementation(overload, 1) else { panic!() };
    let [never, once, thrice] = [0, 1, 3].map(|calls| {
        let mut assembler = Assembler::new(&archive);
        (0..calls).for_each(|_| assembler.call(call).unwrap());
        assembler.finish(&[1, 2, 3]).unwrap()
    });
    assert_eq!((never.bytes, never.symbols.len()), (vec![1, 2, 3], 0));
    // The op only jumps to musl's function, so calls go straight there.
    assert_eq!(once.symbols[0].name, "rintf");
    assert_eq!(thrice.bytes.len(), once.bytes.len() + 8);
    assert_eq!((&once.bytes[once.code_bytes as usize..], once.code_bytes % 8), (&[1, 2, 3][..], 0));
}

/// Erratum 843419 of the Cortex-A53, which linkers work around by default.
#[test]
fn no_adrp_lies_in_the_last_two_words_of_a_page() {
    let archive = Archive::find("aarch64").unwrap();
    let tan = archive.ops().overload(archive.ops().find("tan").unwrap(), &[F32], F32).unwrap();
    let Some(Implementation::Call(call)) = archive.repertoire().implementation(tan, 1) else { panic!() };
    let mut places = std::collections::BTreeSet::new();
    for padding in 0..1024 {
        let mut assembler = Assembler::new(&archive);
        for _ in 0..padding {
            assembler.emit(primitive(&archive, Primitive::Immediate), &Operands::default()).unwrap();
        }
        assembler.call(call).unwrap();
        let linked = assembler.finish(&[]).unwrap();
        for routine in linked.symbols.iter().filter(|symbol| symbol.is_code) {
            let bytes = &linked.bytes[routine.offset as usize..][..routine.bytes as usize];
            let code = disassemble(archive.platform(), bytes, routine.offset);
            places.extend(
                code.iter().filter(|each| each.text.starts_with("adrp")).map(|each| each.offset % 4096),
            );
        }
    }
    assert_eq!((places.len(), places.last()), (1022, Some(&0xff4)));
}

#[test]
fn a_listing_says_so_where_there_is_no_disassembler() {
    let archive = Archive::find("loongarch64").unwrap();
    let listing = text(&archive, primitive(&archive, Primitive::Leave), &Operands::default());
    assert_eq!(listing.matches("Roneo cannot disassemble loongarch64").count(), 1, "{listing}");
    assert!(listing.ends_with(".data 0x4c000020"), "{listing}");
}

#[test]
fn a_cpu_without_tail_calls_goes_straight_to_soft_float_too() {
    let archive = Archive::find("cortex-m0").unwrap();
    let overload = archive.ops().named("multiply", &[F32, F32], F32).unwrap();
    let Some(Implementation::Call(call)) = archive.repertoire().implementation(overload, 1) else { panic!() };
    let mut assembler = Assembler::new(&archive);
    assembler.call(call).unwrap();
    assert_eq!(assembler.finish(&[]).unwrap().symbols[0].name, "__aeabi_fmul");
}
