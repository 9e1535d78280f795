//! Remote instances on every target.

use rayon::prelude::*;
use roneo::{On, Program, Remote};
use roneo_runner::{Device, device};
use roneo_stencil_db::Archive;
use roneo_targets::Targets;

use crate::firmware::{Firmware, compilers};
use crate::{ANGLES, probe};

#[test]
fn every_target_tunes_and_swaps_with_the_hosts_bits() {
    let (old, new) = (probe(2.0), probe(-3.0));
    let mut host = old.compile("native").unwrap().instance().unwrap();
    let mut expected = Vec::new();
    for angle in ANGLES {
        host.set_input("angle", &[angle]).unwrap();
        host.step();
        expected.push(host.output::<f32>("total").unwrap()[0].to_bits());
        match expected.len() {
            2 | 5 => host.swap(&new.compile("native").unwrap(), &[]).unwrap(),
            4 => host.set_param("gain", &[0.5f32]).unwrap(),
            _ => {}
        }
    }
    roneo_stencil_db::targets().par_iter().for_each(|target| {
        // An image alone is enough to find the emulator.
        let loaded = Program::from_untrusted_image(old.compile(target).unwrap().image().clone());
        let (mut remote, new) = (loaded.instance_on(&On::qemu()).unwrap(), new.compile(target).unwrap());
        for (step, angle) in (1..).zip(ANGLES) {
            remote.set_input("angle", &[angle]).unwrap();
            remote.step().unwrap();
            assert_eq!(remote.output::<f32>("total").unwrap()[0].to_bits(), expected[step - 1], "{target}");
            match step {
                2 | 5 => remote.swap(&new, &[]).unwrap(),
                4 => remote.set_param("gain", &[0.5f32]).unwrap(),
                _ => {}
            }
        }
    });
}

#[test]
fn a_board_refuses_code_that_its_cpu_cannot_run() {
    let archive = Archive::find("cortex-m3").unwrap();
    for (target, reason) in
        [("cortex-m4f", "CPU feature dsp"), ("armv7a", "CPU feature a32"), ("riscv32", "this CPU is arm")]
    {
        let device = archive.emulate().unwrap();
        let error = Remote::load(device, &probe(2.0).compile(target).unwrap()).unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn a_loader_that_gcc_built_asks_the_fpu_whether_it_is_a_cortex_m7s() {
    let [m4, m7] = ["cortex-m4f", "cortex-m7-sp"].map(|name| Targets::builtin().get(name).unwrap());
    let firmware = Firmware::new(&m4, "");
    let mut gcc = compilers(&m4).pop().unwrap();
    firmware.tool(gcc.args(device::FLAGS).args("-nostdlib -T board.ld board.c -o board".split(' ')));
    let board = std::fs::read(firmware.as_ref().join("board")).unwrap();
    let program = probe(2.0).compile("stm32f746").unwrap();
    let [on_m4, on_m7] =
        [m4.clone(), m7].map(|chip| Remote::load(Device::emulate(&chip.emulator, &board).unwrap(), &program));
    assert!(on_m4.unwrap_err().to_string().contains("CPU feature fp5"));
    on_m7.unwrap().step().unwrap();
}

#[test]
fn places_parse_or_say_what_they_may_be() {
    let baud = |place: &str| match place.parse() {
        Ok(On::Serial { path, baud }) if path.as_os_str() == "COM3" => baud,
        other => panic!("{other:?}"),
    };
    assert_eq!((baud("serial:COM3"), baud("serial:COM3@9600")), (115_200, 9600));
    for place in ["", "serial:", "serial:COM3@fast", "serial:COM3@0", "ssh pi"] {
        assert!(place.parse::<On>().unwrap_err().to_string().contains("serial:DEVICE@BAUD"));
    }
}
