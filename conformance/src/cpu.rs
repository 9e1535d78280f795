//! Runs images on a target: in its runner, under its emulator or on this CPU.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use roneo_runner::{Device, Image, host_runs};
use roneo_stencil_db::Archive;

/// A board that faults just stops answering. No image here takes a second on an idle machine.
const TIMEOUT: Duration = Duration::from_secs(30);
/// A broken primitive fails every image, and each may take the whole time-out.
const MAX_CRASHES: u32 = 4;

/// Where a target's runner runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Under the target's emulator, whatever this CPU could run.
    Emulator,
    /// On this CPU if it has what the target needs, and otherwise under the emulator.
    Host,
}

/// A target's runner. It is another process, so a stencil that crashes is reported like any other failure.
pub struct Cpu<'a> {
    pub archive: &'a Archive,
    place: Place,
    device: Option<Device>,
    crashes: u32,
}

impl<'a> Cpu<'a> {
    pub fn start(archive: &'a Archive, place: Place) -> Result<Cpu<'a>> {
        Ok(Cpu { archive, place, device: Some(spawn(archive, place)?), crashes: 0 })
    }

    /// Whether the runner has failed too often to be started again.
    pub fn has_given_up(&self) -> bool {
        self.crashes >= MAX_CRASHES
    }

    /// Fills the image's first port, steps it once, and reads its last port.
    pub fn run(&mut self, image: &Image, bytes: &[u8]) -> Result<Vec<u8>> {
        ensure!(!self.has_given_up(), "not run, after {MAX_CRASHES} failures of the runner");
        // A runner that failed is not put back, so the next image gets a new one.
        let mut device = self.device.take().map_or_else(|| spawn(self.archive, self.place), Ok)?;
        let answer = exchange(&mut device, image, bytes).inspect_err(|_| self.crashes += 1);
        self.device = answer.is_ok().then_some(device);
        answer.context("the runner failed")
    }
}

fn exchange(device: &mut Device, image: &Image, bytes: &[u8]) -> Result<Vec<u8>, roneo_runner::Error> {
    device.load(image)?;
    device.write(0, bytes)?;
    device.step()?;
    device.read(image.ports.len() - 1)
}

fn spawn(archive: &Archive, place: Place) -> Result<Device> {
    let (platform, runner) = (archive.platform(), archive.runner());
    let mut device = match place == Place::Host && host_runs(&platform.isa, &platform.features) {
        true => Device::emulate(&[""; 0], runner.bytes)?,
        false => archive.emulate()?,
    };
    device.set_timeout(TIMEOUT);
    Ok(device)
}
