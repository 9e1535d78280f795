//! Runs images on a target: in its runner, under QEMU unless the host is that CPU.

use anyhow::Result;
use roneo_runner::{Device, Image, host_runs};
use roneo_stencil_db::Archive;

/// A target's runner. It is another process, so a stencil that crashes is reported like any other failure.
pub struct Cpu<'a> {
    pub archive: &'a Archive,
    device: Option<Device>,
}

impl<'a> Cpu<'a> {
    pub fn start(archive: &'a Archive) -> Result<Cpu<'a>> {
        Ok(Cpu { archive, device: Some(spawn(archive)?) })
    }

    /// Fills the image's first port, steps it once, and reads its last port.
    pub fn run(&mut self, image: &Image, bytes: &[u8]) -> Result<Vec<u8>> {
        // A runner that failed is not put back, so the next image gets a new one.
        let mut device = self.device.take().map_or_else(|| spawn(self.archive), Ok)?;
        device.load(image)?;
        device.write(0, bytes)?;
        device.step()?;
        let answer = device.read(image.ports.len() - 1)?;
        self.device = Some(device);
        Ok(answer)
    }
}

fn spawn(archive: &Archive) -> Result<Device> {
    let (platform, runner) = (archive.platform(), archive.runner());
    let emulator = if host_runs(&platform.isa, &platform.features) { &[] } else { runner.emulator };
    Ok(Device::emulate(emulator, runner.bytes)?)
}
