//! Maps code and calls it.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::memory::Aligned;
use super::pages::Pages;
use super::{Frame, caches, cpu};
use crate::{Error, Image, PortId, Role};

/// One archive serves every operating system, so x86-64 code is entered by the System V rules on Windows too.
#[cfg(target_arch = "x86_64")]
type Entry = unsafe extern "sysv64" fn(*mut u8);
#[cfg(not(target_arch = "x86_64"))]
type Entry = unsafe extern "C" fn(*mut u8);

/// An image mapped into this process. Clones share the mapping, which goes with the last clone or frame.
#[derive(Clone)]
pub struct Executable {
    entry: Entry,
    image: Image,
    mapped: Arc<Mapped>,
}

struct Mapped {
    code: Pages,
    borrowed: Vec<PortId>,
}

impl Executable {
    /// Maps `image`, unless it is for another CPU. The memory is never writable and executable at once.
    ///
    /// # Safety
    ///
    /// An image is machine code, and safe calls will run it. It must be what Roneo compiled from a trusted archive,
    /// unchanged, or else code that keeps to its stated frame, ports and CPU features as that does.
    ///
    /// ```compile_fail,E0133
    /// fn map(image: &roneo_runner::Image) {
    ///     let _ = roneo_runner::Executable::load(image);
    /// }
    /// ```
    pub unsafe fn load(image: &Image) -> Result<Executable, Error> {
        cpu::check(&image.platform)?;
        // A page is at least as aligned as any image asks.
        let code = Pages::holding(&image.text).map_err(Error::Map)?;
        caches::synchronise(code.bytes());
        let address = code.bytes().as_ptr().wrapping_add(image.platform.thumb.into());
        // SAFETY: an image starts with a function of this type, and `mapped` keeps it there as long as `entry`.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(address) };
        let borrowed = (0..image.ports.len()).filter(|&id| image.ports[id].borrowed).collect();
        Ok(Executable { entry, image: image.clone(), mapped: Arc::new(Mapped { code, borrowed }) })
    }

    /// The image that was loaded.
    #[inline]
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// A new instance, with the image's initial parameters and state.
    pub fn frame(&self) -> Result<Frame, Error> {
        Frame::new(self)
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Executable({} at {:p})", self.image.platform.target, self.mapped.code.bytes().as_ptr())
    }
}

/// The caller's memory, lent to a borrowed port for one step. It must be aligned as its elements are.
#[derive(Debug)]
pub enum Borrow<'a> {
    /// The elements of an input.
    Input(PortId, &'a [u8]),
    /// Room for the elements of an output.
    Output(PortId, &'a mut [u8]),
}

/// Code together with a frame of the size and alignment that it asks for.
pub(super) struct Bound {
    executable: Executable,
    frame: Aligned,
    /// Memory of our own for each borrowed port, made when first it is not lent any.
    spare: Box<[OnceLock<Aligned>]>,
}

impl Bound {
    pub(super) fn zeroed(executable: &Executable) -> Result<Bound, Error> {
        let image = executable.image();
        let frame = Aligned::zeroed(image.frame_bytes as usize, image.frame_align as usize)?;
        let spare = executable.mapped.borrowed.iter().map(|_| OnceLock::new()).collect();
        Ok(Bound { executable: executable.clone(), frame, spare })
    }

    #[inline]
    pub(super) fn executable(&self) -> &Executable {
        &self.executable
    }

    #[inline]
    pub(super) fn frame(&self) -> &[u8] {
        &self.frame
    }

    #[inline]
    pub(super) fn frame_mut(&mut self) -> (&Image, &mut [u8]) {
        (&self.executable.image, &mut self.frame)
    }

    fn spare_index(&self, port: PortId) -> usize {
        self.executable.mapped.borrowed.partition_point(|&id| id < port)
    }

    /// The spare memory of a borrowed port, if it has any yet.
    pub(super) fn used_spare(&self, port: PortId) -> Option<&[u8]> {
        self.spare[self.spare_index(port)].get().map(|memory| &**memory)
    }

    pub(super) fn spare(&self, port: PortId) -> &[u8] {
        let bytes = self.executable.image.ports[port].bytes();
        self.spare[self.spare_index(port)]
            .get_or_init(|| Aligned::zeroed(bytes, 1).unwrap_or_else(|error| panic!("{error}")))
    }

    pub(super) fn spare_mut(&mut self, port: PortId) -> &mut [u8] {
        self.spare(port);
        self.spare[self.spare_index(port)].get_mut().expect("it was just made")
    }

    #[inline]
    pub(super) fn step(&mut self) {
        if !self.spare.is_empty() {
            self.point_at_spares(&[]);
        }
        // SAFETY: the frame is ours alone, and as large and aligned as the image asks. Each borrowed port
        // points at spare memory of its size. The caller of `load` promised that the code touches nothing else.
        unsafe { (self.executable.entry)(self.frame.address()) }
    }

    pub(super) fn step_with(&mut self, loans: &mut [Borrow<'_>]) -> Result<(), Error> {
        self.point_at_spares(loans);
        for loan in loans {
            let (id, role) =
                (loan.port(), if matches!(loan, Borrow::Input(..)) { Role::Input } else { Role::Output });
            let port = &self.executable.image.ports[id];
            let (address, bytes) = match loan {
                Borrow::Input(_, bytes) => (bytes.as_ptr().expose_provenance(), bytes.len()),
                Borrow::Output(_, bytes) => (bytes.as_mut_ptr().expose_provenance(), bytes.len()),
            };
            let refuse = |reason| Err(Error::BadBorrow { name: port.name.clone(), reason });
            if !port.borrowed || port.role != role {
                return refuse("it is not a borrowed port of that role");
            } else if bytes != port.bytes() {
                return Err(Error::WrongSize {
                    name: port.name.clone(),
                    expected: port.bytes(),
                    found: bytes,
                });
            } else if bytes > 0 && address % port.alignment() as usize != 0 {
                return refuse("it is not aligned as its elements are");
            }
            self.point(id, address);
        }
        // SAFETY: as in `step`, except that some ports point at loans. Those have the port's size and
        // alignment, outlive the call, and are exclusive where the code writes them.
        unsafe { (self.executable.entry)(self.frame.address()) };
        Ok(())
    }

    /// Every step sets every pointer, so neither an old loan nor a write to the frame can leave a wild one.
    #[inline(never)]
    fn point_at_spares(&mut self, loans: &[Borrow<'_>]) {
        for index in 0..self.spare.len() {
            let port = self.executable.mapped.borrowed[index];
            if !loans.iter().any(|loan| loan.port() == port) {
                let address = self.spare_mut(port).as_mut_ptr().expose_provenance();
                self.point(port, address);
            }
        }
    }

    fn point(&mut self, port: PortId, address: usize) {
        let offset = self.executable.image.ports[port].offset as usize;
        self.frame[offset..offset + size_of::<usize>()].copy_from_slice(&address.to_ne_bytes());
    }
}

impl Borrow<'_> {
    fn port(&self) -> PortId {
        let (Borrow::Input(port, _) | Borrow::Output(port, _)) = self;
        *port
    }
}
