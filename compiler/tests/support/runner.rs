//! Runs code for any target. The back end's unit tests share this file.

use std::sync::Arc;

use roneo_runner::{Contents, Device, Executable, Image, Port, Role};
use roneo_stencil_db::Archive;
use roneo_types::DType;

/// A target for each kind of vector: none, SSE2, AVX2, AVX-512 and NEON.
pub const WIDTHS: [&str; 5] = ["cortex-m4f", "x86_64", "x86_64-v3", "x86_64-v4", "aarch64"];

/// One target, in this process if it can be and under its emulator otherwise.
pub struct Runner {
    pub target: String,
    pub archive: Arc<Archive>,
    device: Option<Device>,
}

impl Runner {
    pub fn new(target: &str) -> Runner {
        Runner { target: target.into(), archive: Archive::find(target).unwrap(), device: None }
    }

    /// Loads an image in the emulator, and has `run` drive it. An emulator that fails is not used again.
    pub fn emulate<T>(
        &mut self,
        image: &Image,
        run: impl FnOnce(&mut Device) -> Result<T, roneo_runner::Error>,
    ) -> Result<T, roneo_runner::Error> {
        let mut device = self.device.take().unwrap_or_else(|| self.archive.emulate().unwrap());
        let result = device.load(image).and_then(|()| run(&mut device));
        self.device = result.is_ok().then_some(device);
        result
    }

    /// What one step of code without ports makes of the first bytes of its frame.
    #[allow(unsafe_code)]
    pub fn step(&mut self, code: Contents, memory: &[u8]) -> Vec<u8> {
        let ports = vec![Port::new("memory", Role::State, DType::U8, &[memory.len() as u32], 0)];
        let image = Image::new(Contents { ports, initial: memory.to_vec(), ..code }).unwrap();
        // SAFETY: the tests give only code that the checker has passed, from Roneo's own archives.
        let Ok(executable) = (unsafe { Executable::load(&image) }) else {
            return self.emulate(&image, |device| device.step().and_then(|()| device.read(0))).unwrap();
        };
        let mut frame = executable.frame().unwrap();
        frame.step();
        frame.bytes(0).to_vec()
    }
}
