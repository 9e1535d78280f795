//! Small images, and the runner's Linux build, made with the system's C compiler.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use object::{Object, ObjectSection};
use roneo_runner::{Contents, Error, Image, Platform, Port, Role, device};
use roneo_types::DType;

pub const DEVICE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/device");

/// Runs a tool that must succeed and warn of nothing, and gives what it printed.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && errors.is_empty(), "{command:?}: {}\n{errors}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

/// A path for a file that outlives one test.
pub fn kept(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// An image for this CPU whose step is `body`, in which `at(type, offset)` is a place in the frame.
pub fn compile(body: &str, ports: Vec<Port>, initial: &[i32]) -> Image {
    let folder = tempfile::tempdir().unwrap();
    let source =
        format!("#define at(type, offset) (*(type *)(frame + offset))\nvoid step(char *frame) {{ {body} }}");
    fs::write(folder.path().join("step.c"), source).unwrap();
    run(Command::new("cc").args(["-O1", "-fwrapv", "-c", "step.c"]).current_dir(&folder));
    let bytes = fs::read(folder.path().join("step.o")).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let text = file.section_by_name(".text").unwrap().data().unwrap().to_vec();
    let platform = Platform {
        target: "test".into(),
        isa: std::env::consts::ARCH.into(),
        word_bytes: size_of::<usize>() as u32,
        elf_machine: u16::from_le_bytes([bytes[18], bytes[19]]),
        ..Platform::default()
    };
    Image::new(Contents {
        platform: platform.into(),
        code_bytes: text.len() as u32,
        text,
        load_align: 16,
        frame_bytes: 96,
        frame_align: 32,
        stack_bytes: 64,
        ports,
        initial_offset: 32,
        initial: bytemuck::cast_slice(initial).to_vec(),
        structure: b"note".to_vec(),
        failures: Vec::new(),
    })
    .unwrap()
}

pub fn int(role: Role, name: &str, offset: u32) -> Port {
    Port::new(name, role, DType::I32, &[], offset)
}

/// `y = gain * x + bias`, with a gain of 2 and a bias of 10. It counts its steps from 100.
pub static FIRST: LazyLock<Image> = LazyLock::new(|| {
    let ports = vec![
        int(Role::Input, "x", 0),
        int(Role::Output, "y", 16),
        int(Role::Param, "gain", 32),
        int(Role::Param, "bias", 36),
        int(Role::State, "count", 48),
    ];
    compile(
        "at(int, 16) = at(int, 32) * at(int, 0) + at(int, 36); at(int, 48)++;",
        ports,
        &[2, 10, 0, 0, 100],
    )
});

/// `y = gain * x - bias`, with a gain of 3 and a bias of 20, another layout, and one more state.
pub static SECOND: LazyLock<Image> = LazyLock::new(|| {
    let ports = vec![
        int(Role::Input, "x", 4),
        int(Role::Output, "y", 20),
        int(Role::Param, "bias", 32),
        int(Role::Param, "gain", 36),
        int(Role::State, "extra", 48),
        int(Role::State, "count", 52),
    ];
    compile(
        "at(int, 20) = at(int, 36) * at(int, 4) - at(int, 32); at(int, 52)++;",
        ports,
        &[20, 3, 0, 0, 7, 500],
    )
});

pub fn try_edited(image: &Image, edit: impl FnOnce(&mut Contents, &mut Platform)) -> Result<Image, Error> {
    let (mut contents, mut platform) = (Contents::clone(image), Platform::clone(&image.platform));
    edit(&mut contents, &mut platform);
    Image::new(Contents { platform: platform.into(), ..contents })
}

pub fn edited(image: &Image, edit: impl FnOnce(&mut Contents, &mut Platform)) -> Image {
    try_edited(image, edit).unwrap()
}

/// [`SECOND`] with its count as an array of one.
pub fn reshaped() -> Image {
    edited(&SECOND, |contents, _| contents.ports[5].shape = vec![1])
}

/// `roneo-runner`, which finds its CPU's features from the compiler's macros.
pub fn runner() -> Command {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let mut cc = Command::new("cc");
        cc.args(device::FLAGS).args(["-Wall", "-Wextra", "-nostdlib", "-static", device::LINUX.main, "-o"]);
        run(cc.arg(kept("roneo-runner")).current_dir(DEVICE));
        kept("roneo-runner")
    });
    Command::new(&*PATH)
}

/// A request as `docs/formats.md` describes it, written without the client's code.
pub fn packet(tag: [u8; 4], command: u8, payload: &[u8]) -> Vec<u8> {
    let mut plain = [&tag[..], &[command], payload].concat();
    plain.extend(crc32fast::hash(&plain).to_le_bytes());
    let escaped = plain.into_iter().flat_map(|byte| match byte {
        0xc0 => vec![0xdb, 0xdc],
        0xdb => vec![0xdb, 0xdd],
        _ => vec![byte],
    });
    [0xc0].into_iter().chain(escaped).chain([0xc0]).collect()
}

#[track_caller]
pub fn assert_error<T: std::fmt::Debug>(result: Result<T, Error>, expected: &str) {
    let message = result.expect_err(expected).to_string();
    assert!(message.contains(expected), "{message:?} does not say {expected:?}");
}

#[allow(unsafe_code)]
pub fn map(image: &Image) -> Result<roneo_runner::Executable, roneo_runner::Error> {
    // SAFETY: the tests' own C keeps to the ports that its image declares.
    unsafe { roneo_runner::Executable::load(image) }
}
