//! Runs a Linux program under Bochs, which emulates a whole PC. `device/pc.c` is that PC's ROM.
//!
//! Bochs has no quick stream to its guest, and none on which the guest can sleep. So bytes pass through the disk,
//! and the guest waits at a breakpoint while the debugger reads a command.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command};
use std::thread;

const SECTOR_BYTES: usize = 512;
const DATA_OFFSET: u64 = SECTOR_BYTES as u64;
const FILE_OFFSET: usize = 256 * SECTOR_BYTES;
/// Bochs takes only disks of whole cylinders.
const CYLINDER_BYTES: usize = 16 * 63 * SECTOR_BYTES;
const MOST_BYTES: usize = 128 * SECTOR_BYTES;

/// Linux's numbers for system calls, and the mark of one that has been served.
const READ: i32 = 0;
const WRITE: i32 = 1;
const ANSWERED: i32 = -1;

/// The ROM also stands in for a video BIOS, which Bochs wants and nothing runs. Of the displays, only `term` needs
/// neither a screen nor a network port.
const MACHINE: &str = "\
memory: guest=320, host=320
cpu: reset_on_triple_fault=0
romimage: file=rom, address=0xffff0000
vgaromimage: file=rom
ata0-master: type=disk, mode=flat, path=disk
boot: disk
display_library: term
sound: driver=dummy
speaker: enabled=0
magic_break: enabled=1
panic: action=fatal
info: action=ignore
";

/// Writes the PC's files into `folder`, and points `bochs` at them. Gives the disk.
pub(super) fn prepare(bochs: &mut Command, folder: &Path, rom: &[u8], program: &[u8]) -> io::Result<File> {
    let mut disk = ANSWERED.to_le_bytes().to_vec();
    disk.resize(FILE_OFFSET, 0);
    disk.extend(program);
    disk.resize(disk.len().next_multiple_of(CYLINDER_BYTES), 0);
    for (name, bytes) in [("bochsrc", MACHINE.as_bytes()), ("rom", rom), ("disk", &disk)] {
        fs::write(folder.join(name), bytes)?;
    }
    // The user's terminal and line editor must not change the debugger's prompt.
    bochs.args(["-q", "-f", "bochsrc"]).current_dir(folder).env("TERM", "dumb").env("INPUTRC", "/dev/null");
    File::options().read(true).write(true).open(folder.join("disk"))
}

/// Serves the program's system calls on a thread, until Bochs ends. Gives its standard output and input.
pub(super) fn serve(
    bochs: &mut Child,
    disk: File,
    errors: File,
) -> io::Result<(io::PipeReader, io::PipeWriter)> {
    let ((from_program, output), (input, to_program)) = (io::pipe()?, io::pipe()?);
    let (prompts, commands) = (bochs.stdout.take().expect("piped"), bochs.stdin.take().expect("piped"));
    let server = Server { prompts: BufReader::new(prompts), commands, disk, input, output, errors };
    // However this ends, the program's streams end with it, and Bochs once its own input has.
    thread::spawn(move || server.run());
    Ok((from_program, to_program))
}

struct Server {
    prompts: BufReader<ChildStdout>,
    commands: ChildStdin,
    disk: File,
    input: io::PipeReader,
    output: io::PipeWriter,
    errors: File,
}

impl Server {
    fn run(mut self) -> io::Result<()> {
        self.wait_for_prompt()?;
        // What Bochs says as it starts explains no later failure.
        self.errors.set_len(0)?;
        self.errors.rewind()?;
        let mut data = vec![0; MOST_BYTES];
        loop {
            self.commands.write_all(b"c\n")?;
            self.wait_for_prompt()?;
            let mut call = [0; 12];
            self.disk_at(0)?.read_exact(&mut call)?;
            let [number, argument, bytes] = bytemuck::cast::<_, [i32; 3]>(call).map(i32::from_le);
            let data = &mut data[..MOST_BYTES.min(bytes as usize)];
            let moved = match number {
                // Ctrl-C stops the debugger too.
                ANSWERED => continue,
                READ => {
                    let count = self.input.read(data)?;
                    self.disk_at(DATA_OFFSET)?.write_all(&data[..count])?;
                    count
                }
                WRITE => {
                    self.disk_at(DATA_OFFSET)?.read_exact(data)?;
                    if argument == 1 { self.output.write_all(data) } else { self.errors.write_all(data) }?;
                    data.len()
                }
                _ if argument == 0 => return self.quit(),
                _ => return writeln!(self.errors, "the program ended with status {argument}"),
            };
            let answer = [ANSWERED, argument, moved as i32].map(i32::to_le_bytes);
            self.disk_at(0)?.write_all(answer.as_flattened())?;
        }
    }

    /// Only this makes Bochs end with success.
    fn quit(&mut self) -> io::Result<()> {
        self.commands.write_all(b"q\n")?;
        io::copy(&mut self.prompts, &mut io::sink()).map(drop)
    }

    fn disk_at(&mut self, offset: u64) -> io::Result<&mut File> {
        self.disk.seek(SeekFrom::Start(offset))?;
        Ok(&mut self.disk)
    }

    /// A prompt is such as `<bochs:12> `.
    fn wait_for_prompt(&mut self) -> io::Result<()> {
        let mut text = Vec::new();
        while !text.rsplit(|&byte| byte == b'<').next().is_some_and(|last: &[u8]| last.starts_with(b"bochs:"))
        {
            text.clear();
            if self.prompts.read_until(b'>', &mut text)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }
}
