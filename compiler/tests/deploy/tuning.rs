//! Which parameters a swap keeps, in this process and on devices with either loader.

use std::io::{self, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use roneo::{On, Program, Remote};
use roneo_runner::Device;
use roneo_stencil_db::Archive;

use crate::probe;
use crate::released::released_board;

/// A macro, since `Instance` and `Remote` share no trait. `$done` takes the result of a call that only one can fail.
macro_rules! assert_keeps_what_was_set {
    ($instance:expr, $target:expr, $done:expr) => {{
        let mut instance = $instance;
        macro_rules! swap {
            ($default:expr, $reset:expr) => {{
                instance.swap(&probe($default).compile($target).unwrap(), $reset).unwrap();
                instance.param::<f32>("gain").unwrap()[0]
            }};
        }
        let untuned = $done(instance.snapshot());
        instance.simulate_into(300, &[&[0; 2400]], &mut [&mut [0; 2400], &mut [0; 1200]]).unwrap();
        assert_eq!([swap!(4.0, &[]), swap!(2.0, &[])], [4.0, 2.0]);

        instance.set_param("gain", &[3.0f32]).unwrap();
        instance.set_param("gain", &[2.0f32]).unwrap();
        let tuned = $done(instance.snapshot());
        assert_eq!([5.0, 6.0, 2.0, 5.0].map(|default| swap!(default, &[])), [2.0; 4]);

        $done(instance.reset_params());
        assert_eq!(instance.param::<f32>("gain").unwrap()[0], 5.0);
        assert_eq!([swap!(7.0, &[]), swap!(2.0, &[])], [7.0, 2.0]);

        instance.restore(&tuned).unwrap();
        assert_eq!([swap!(5.0, &[]), swap!(2.0, &[])], [2.0; 2]);
        instance.restore(&untuned).unwrap();
        assert_eq!(swap!(5.0, &[]), 5.0);

        instance.set_param("gain", &[5.0f32]).unwrap();
        assert_eq!([swap!(6.0, &["gain"]), swap!(7.0, &[])], [6.0, 7.0]);
    }};
}

#[test]
fn in_this_process_a_parameter_that_was_set_to_its_default_is_kept() {
    let instance = probe(2.0).compile("native").unwrap().instance().unwrap();
    assert_keeps_what_was_set!(instance, "native", std::convert::identity);
}

#[test]
fn on_a_device_with_either_loader_a_parameter_that_was_set_to_its_default_is_kept() {
    let program = probe(2.0).compile("cortex-m4f").unwrap();
    for board in [program.instance_on(&On::qemu()), Remote::load(released_board(), &program)] {
        assert_keeps_what_was_set!(board.unwrap(), "cortex-m4f", Result::unwrap);
    }
}

/// A line that, once it is made slow, holds back the next request until it is told to go on.
struct Slow(ChildStdin, Arc<AtomicBool>, mpsc::Receiver<()>);

impl Write for Slow {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.1.swap(false, Ordering::SeqCst) {
            self.2.recv().unwrap();
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_swap_that_takes_effect_after_its_wait_ended_exchanges_no_outputs() {
    let pair = |names: [&'static str; 2]| -> Program {
        let graph = roneo::trace(|t| {
            let x = t.input::<f32>("x");
            names.into_iter().for_each(|name| t.output(name, if name == "same" { x } else { -x }));
        });
        graph.unwrap().compile("aarch64").unwrap()
    };
    let (archive, folder) = (Archive::find("aarch64").unwrap(), tempfile::tempdir().unwrap());
    archive.runner().save(&folder.path().join("runner")).unwrap();
    let mut qemu = Command::new("qemu-aarch64");
    qemu.arg(folder.path().join("runner")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let (mut qemu, is_slow, (go_on, told)) =
        (qemu.spawn().unwrap(), Arc::<AtomicBool>::default(), mpsc::channel());
    let line = Slow(qemu.stdin.take().unwrap(), is_slow.clone(), told);
    let device = Device::over(qemu.stdout.take().unwrap(), line, Duration::from_secs(60)).unwrap();
    let (mut remote, next) =
        (Remote::load(device, &pair(["same", "opposite"])).unwrap(), pair(["opposite", "same"]));

    is_slow.store(true, Ordering::SeqCst);
    remote.device().set_interrupt(|| true);
    remote.swap(&next, &[]).unwrap_err();
    remote.device().set_interrupt(|| false);
    go_on.send(()).unwrap();
    let (one, mut first) = (1f32.to_le_bytes(), [0; 4]);
    let error = remote.step_into(&[&one], &mut [&mut first, &mut [0; 4]]).unwrap_err();
    assert!(error.to_string().contains("repeat it"), "{error}");
    remote.swap(&next, &[]).unwrap();
    remote.step_into(&[&one], &mut [&mut first, &mut [0; 4]]).unwrap();
    assert_eq!(f32::from_le_bytes(first), -1.0);
    drop(remote);
    qemu.wait().unwrap();
}
