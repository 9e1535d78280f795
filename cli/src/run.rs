//! The command that steps an image: a line of JSON in, a line of JSON out.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use roneo::{Instance, On, Program, Remote, Role};
use serde_json::Value;

use crate::image::ImageFile;
use crate::values;

/// Runs an image: one step for each line of JSON on standard input, whose outputs it prints as a line of JSON
///
/// A line is an object with every input by name, or an array of them in order. An object may also hold
/// "params": {NAME: VALUE}, which tunes parameters from that step on. State carries over from line to line.
///
/// An image is machine code: run only those that you would trust as a shared library.
#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    image: ImageFile,
    /// Tune a parameter before the first step; may be repeated
    #[arg(long = "param", value_name = "NAME=JSON")]
    params: Vec<String>,
    /// Run under the target's emulator ("qemu"), or on "serial:DEVICE[@BAUD]" [default: in this process]
    #[arg(long, value_name = "PLACE")]
    on: Option<On>,
    /// Run behind this command, such as: -- ssh pi roneo-runner
    #[arg(last = true, conflicts_with = "on")]
    command: Vec<OsString>,
}

enum Running {
    Here(Instance),
    Elsewhere(Box<Remote>),
}

impl Running {
    fn tune(&mut self, program: &Program, name: &str, value: &Value) -> Result<()> {
        let id = program.image().port(Role::Param, name)?;
        let bytes = values::parse(&program.image().ports[id], value)?;
        match self {
            Running::Here(instance) => instance.frame_mut().write(id, &bytes)?,
            Running::Elsewhere(remote) => remote.device().write(id, &bytes)?,
        }
        Ok(())
    }

    /// The line of outputs for a line of inputs.
    fn step(&mut self, program: &Program, line: &[u8]) -> Result<String> {
        let mut request: Value = serde_json::from_slice(line).context("this is not JSON")?;
        let has_params = program.image().find(Role::Input, "params").is_none();
        if let Some(params) =
            request.as_object_mut().filter(|_| has_params).and_then(|all| all.remove("params"))
        {
            for (name, value) in params.as_object().context(r#""params" must be an object"#)? {
                self.tune(program, name, value)?;
            }
        }
        let inputs = inputs(program, &request)?;
        let ports = program.ports(Role::Output);
        let mut outputs: Vec<Vec<u8>> = ports.iter().map(|port| vec![0; port.bytes()]).collect();
        let given: Vec<&[u8]> = inputs.iter().map(Vec::as_slice).collect();
        let mut room: Vec<&mut [u8]> = outputs.iter_mut().map(Vec::as_mut_slice).collect();
        match self {
            Running::Here(instance) => instance.step_into(&given, &mut room)?,
            Running::Elsewhere(remote) => remote.step_into(&given, &mut room)?,
        }
        let members: Vec<String> = (ports.iter().zip(&outputs))
            .map(|(port, bytes)| {
                format!("{}:{}", Value::from(port.name.as_str()), values::print(port, bytes))
            })
            .collect();
        Ok(format!("{{{}}}", members.join(",")))
    }
}

fn inputs(program: &Program, request: &Value) -> Result<Vec<Vec<u8>>> {
    let ports = program.ports(Role::Input);
    match request {
        Value::Array(items) => {
            ensure!(
                items.len() == ports.len(),
                "the program takes {} inputs, not {}",
                ports.len(),
                items.len()
            );
            ports.iter().zip(items).map(|(port, item)| values::parse(port, item)).collect()
        }
        Value::Object(named) => {
            named.keys().try_for_each(|name| program.image().port(Role::Input, name).map(drop))?;
            let given =
                |name: &String| named.get(name).with_context(|| format!("the input {name:?} is missing"));
            ports.iter().map(|port| values::parse(port, given(&port.name)?)).collect()
        }
        _ => bail!("expected an object of inputs by name, or an array of them in order"),
    }
}

impl Run {
    #[allow(unsafe_code)]
    pub fn run(&self) -> Result<()> {
        // SAFETY: the user has asked to run this file, as they might any executable.
        let program = unsafe { Program::from_image(self.image.open()?) };
        let command = (!self.command.is_empty()).then(|| On::command(&self.command));
        let mut running = match self.on.as_ref().or(command.as_ref()) {
            Some(place) => Running::Elsewhere(Box::new(program.instance_on(place)?)),
            None => Running::Here(program.instance()?),
        };
        for setting in &self.params {
            let mut tune = || {
                let (name, value) = setting.rsplit_once('=').context("expected NAME=JSON")?;
                running.tune(&program, name, &serde_json::from_str(value).context("the value is not JSON")?)
            };
            tune().with_context(|| format!("--param {setting}"))?;
        }

        // Far more than any sound line needs, so that a stream with no line ends cannot fill memory.
        let longest: usize =
            (1 << 20) + program.image().ports.iter().map(|port| 128 * port.elements()).sum::<usize>();
        let (mut input, mut output) = (BufReader::new(io::stdin()), BufWriter::new(io::stdout().lock()));
        let mut line = Vec::new();
        for number in 1u64.. {
            // Whoever waits for an answer before sending more must get it.
            if !input.buffer().contains(&b'\n') {
                output.flush()?;
            }
            line.clear();
            if (&mut input).take(longest as u64).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            ensure!(line.len() < longest, "line {number} is longer than {longest} bytes");
            ensure!(!line.contains(&0), "line {number} is not UTF-8 text: save UTF-16 as UTF-8");
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if !text.is_empty() {
                writeln!(
                    output,
                    "{}",
                    running.step(&program, text).with_context(|| format!("line {number}"))?
                )?;
            }
        }
        Ok(output.flush()?)
    }
}
