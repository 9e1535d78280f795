//! Cuts the merged object into the sections that routines reach, and checks each.

use std::collections::{BTreeMap, HashMap};

use object::{Object as _, ObjectSection, ObjectSymbol, SectionIndex, SymbolKind, elf};

use super::compile::{Object, frame_name};
use super::elf::{Destination, Reference, references, section_flags};
use super::sample::Sampler;
use super::store::Store;
use crate::Error;
use crate::index::{Referent, Relocation, Routine};

/// musl's functions that scale a subnormal and then call themselves, once.
const RECURSE_ONCE: [&str; 2] = ["frexp", "frexpf"];

/// No op's routine has this name, since theirs end in a type.
const FORWARDER: &str = "forwarder";

/// A routine that only passes its arguments on. It is a jump, or on a CPU without a far one, a call and a return.
pub(super) fn forwarder(sampler: &Sampler) -> Result<Object, Error> {
    let callee =
        format!("__attribute__((visibility(\"hidden\"))) {} word roneo_callee(word);", sampler.cpu.attribute);
    let routine = roneo_templates::unit::Routine {
        name: FORWARDER.to_owned(),
        returns: "word".to_owned(),
        parameters: vec!["word a".to_owned()],
        body: "return roneo_callee(a)".to_owned(),
    };
    let flags = [sampler.compiler.toolchain.flags(), vec!["-ffunction-sections".to_owned()]].concat();
    sampler.compiler.compile_text(
        "a routine that only calls another",
        sampler.cpu.routines(&callee, &[routine]),
        &flags,
    )
}

#[derive(Clone, Copy)]
enum Visit {
    Open,
    /// The section's position in the index, and the most stack that running it takes.
    Done(u32, u32),
}

pub(super) struct Library<'a> {
    file: object::File<'a>,
    sampler: &'a Sampler<'a>,
    frames: &'a BTreeMap<String, Option<u32>>,
    /// The section and offset of each global symbol.
    globals: HashMap<&'a str, (SectionIndex, u32)>,
    functions: HashMap<SectionIndex, Vec<&'a str>>,
    visits: HashMap<SectionIndex, Visit>,
}

impl<'a> Library<'a> {
    pub fn new(
        file: object::File<'a>,
        sampler: &'a Sampler<'a>,
        frames: &'a BTreeMap<String, Option<u32>>,
    ) -> Library<'a> {
        let (mut globals, mut functions) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for symbol in file.symbols() {
            let (Ok(name), Some(section)) = (symbol.name(), symbol.section_index()) else { continue };
            if symbol.is_global() {
                globals.insert(name, (section, symbol.address() as u32));
            }
            if symbol.kind() == SymbolKind::Text {
                functions.entry(section).or_default().push(name);
            }
        }
        Library { file, sampler, frames, globals, functions, visits: HashMap::new() }
    }

    /// Adds a routine and all that it reaches to `store`, or says what is wrong with it.
    pub fn routine(&mut self, name: &str, store: &mut Store) -> Result<Routine, String> {
        let mut place = *self.globals.get(format!("roneo_{name}").as_str()).ok_or("was not compiled")?;
        if let Some(callee) = self.forwards_to(place.0) {
            place = callee;
        }
        let (section, stack) = self.visit(place.0, store)?;
        Ok(Routine { name: name.to_owned(), section, offset: place.1, stack, demotion: None })
    }

    /// The code of a section that refers to just one thing, and that reference with its offset.
    fn with_one_reference(&self, index: SectionIndex) -> Option<(&'a [u8], u32, Reference)> {
        let section = self.file.section_by_index(index).ok()?;
        let [(offset, reference)] =
            references(&self.file, &section, &self.sampler.target.encodings).try_into().ok()?;
        Some((section.data().ok()?, offset, reference.ok()?))
    }

    /// Where a section goes that has the code of the [`forwarder`], so that its callers can go there themselves.
    fn forwards_to(&self, index: SectionIndex) -> Option<(SectionIndex, u32)> {
        let (code, offset, reference) = self.with_one_reference(index)?;
        let (model, model_offset, Reference { addend: bias, .. }) =
            self.with_one_reference(self.globals.get(format!("roneo_{FORWARDER}").as_str())?.0)?;
        let Destination::Section(callee, _) = reference.destination else { return None };
        let forwards = (code, offset) == (model, model_offset);
        Some((callee, u32::try_from(reference.addend - bias).ok().filter(|_| forwards)?))
    }

    fn visit(&mut self, index: SectionIndex, store: &mut Store) -> Result<(u32, u32), String> {
        let section = self.file.section_by_index(index).map_err(|error| error.to_string())?;
        let own_name = section.name().unwrap_or_default();
        let name = [".text.", ".rodata."]
            .iter()
            .find_map(|prefix| own_name.strip_prefix(prefix))
            .unwrap_or(own_name);
        let name = name.trim_start_matches("roneo_").to_owned();
        let recursive = || format!("recurses through `{name}`, so its stack has no bound");
        match self.visits.get(&index) {
            Some(Visit::Done(position, stack)) => return Ok((*position, *stack)),
            Some(Visit::Open) => return Err(recursive()),
            None => self.visits.insert(index, Visit::Open),
        };
        let is_code = section_flags(&section) & elf::SHF_EXECINSTR != 0;
        let (bytes, alignment) =
            (section.data().map_err(|error| error.to_string())?, section.align().max(1) as u32);
        let references = references(&self.file, &section, &self.sampler.target.encodings);
        let position = store.add_section(name.clone(), is_code, alignment, bytes);

        let call_stack = self.sampler.target.abi.call_stack;
        // Even a leaf may call the next instruction, to learn its own address.
        let mut deepest = call_stack;
        let depth = if RECURSE_ONCE.contains(&name.as_str()) { 2 } else { 1 };
        let mut relocations = Vec::new();
        for (offset, reference) in references {
            let reference = reference?;
            let referent = match reference.destination {
                Destination::Undefined(symbol) => return Err(format!("uses the unknown symbol `{symbol}`")),
                Destination::Start => Referent::Start,
                Destination::Constant(constant) => Referent::Section(store.add_constant(&constant)),
                Destination::Section(own, is_call) if own == index && (!is_call || depth > 1) => {
                    Referent::Section(position)
                }
                Destination::Section(other, _) => {
                    let (callee, stack) = self.visit(other, store)?;
                    deepest = deepest.max(stack);
                    Referent::Section(callee)
                }
            };
            relocations.push(Relocation {
                offset,
                encoding: reference.encoding,
                referent,
                addend: reference.addend,
            });
        }
        store.set_relocations(position, relocations);
        let stack = if is_code { depth * (self.frame(index, &name)? + call_stack) + deepest } else { 0 };
        self.visits.insert(index, Visit::Done(position, stack));
        Ok((position, stack))
    }

    /// The stack that a section's own code takes.
    fn frame(&self, index: SectionIndex, name: &str) -> Result<u32, String> {
        let functions = self.functions.get(&index).into_iter().flatten();
        let frames: Option<Vec<u32>> =
            functions.filter_map(|function| self.frames.get(frame_name(function)).copied()).collect();
        let frame = frames.and_then(|frames| frames.into_iter().max());
        frame.ok_or_else(|| format!("takes an unknown amount of stack in `{name}`"))
    }
}
