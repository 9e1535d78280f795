//! Writes the reference page of ops.

use roneo_templates::Catalogue;
use roneo_types::{DType, OpId, Overload};

use crate::Errors;

const INTRODUCTION: &str = "\
# Ops

<!-- Written by `cargo xtask conform --update-docs` from stencil-templates/ops/. Edit those files instead. -->

Every op works elementwise. Its operands are promoted to the first signature that takes them, as
[semantics.md](semantics.md) describes.

**Error** is the largest that `cargo xtask conform` measured against mpmath, in units in the last place (ULP) and
rounded up, on a few hundred edge and random operands for each signature. The bound that the op's file declares
follows in brackets. A complex error is that of the worse part, in last places of the larger part. Every target gives
the same bits, so the figures hold for all. A signature without a figure equals its NumPy reference bit for bit.

**Vector** lists the types that run several lanes at once on a CPU with vectors. **Derivative** gives the partial
derivative by each operand; any other is zero.
";

/// Type names, with whole families folded into one word.
fn type_list(dtypes: &[DType]) -> String {
    let integers = DType::ALL.iter().filter(|dtype| dtype.is_integer()).all(|dtype| dtypes.contains(dtype));
    let mut names: Vec<&str> =
        dtypes.iter().map(|t| if integers && t.is_integer() { "integers" } else { t.name() }).collect();
    names.dedup();
    names.join(", ")
}

/// The signatures as patterns over `T`, the type of the last operand, each with the types that it covers.
fn signatures(catalogue: &Catalogue, id: OpId) -> String {
    let op = &catalogue.table()[id];
    let mut groups: Vec<(String, Vec<DType>)> = Vec::new();
    for signature in &op.signatures {
        let last = signature.inputs[signature.inputs.len() - 1];
        let alike = op.signatures.iter().filter(|other| other.inputs == signature.inputs);
        let outputs: Vec<DType> = alike.map(|other| other.output).collect();
        let fixed = |of: &dyn Fn(&roneo_types::Signature) -> DType| {
            op.signatures.iter().all(|s| of(s) == of(signature))
        };
        let input = |(at, dtype): (usize, &DType)| {
            if *dtype == last && !fixed(&|s| s.inputs[at]) { "T" } else { dtype.name() }
        };
        let inputs: Vec<&str> = signature.inputs.iter().enumerate().map(input).collect();
        let output = match outputs.len() {
            12 => "any other type".to_owned(),
            1 if signature.output == last && !fixed(&|s| s.output) => "T".to_owned(),
            _ => type_list(&outputs).replace(", ", " or "),
        };
        let pattern = format!("`{} -> {output}`", inputs.join(", "));
        match groups.iter_mut().find(|(known, _)| *known == pattern) {
            Some((_, dtypes)) => dtypes.push(last),
            None => groups.push((pattern, vec![last])),
        }
    }
    let describe = |(pattern, dtypes): &(String, Vec<DType>)| match dtypes[..] {
        [only] => pattern.replace('T', only.name()),
        _ => format!("{pattern} for {}", type_list(dtypes)),
    };
    groups.iter().map(describe).collect::<Vec<_>>().join("; ")
}

fn section(catalogue: &Catalogue, id: OpId, errors: &Errors) -> String {
    let (table, file) = (catalogue.table(), catalogue.file(id));
    let op = &table[id];
    let last_input = |overload: Overload| table.signature(overload).inputs[op.operands.len() - 1];
    let vectors = catalogue.functions(id).iter().filter(|function| function.lane_bytes.is_some());
    let mut vector_types: Vec<DType> = vectors.map(|function| last_input(function.overload)).collect();
    vector_types.sort();
    vector_types.dedup();
    let error = |(overload, ulps): (&Overload, &f64)| {
        let reference = catalogue.reference(*overload);
        let floor = reference.ulp_floor.map(|floor| format!(", counting a result below {floor} as {floor}"));
        let domain = reference.domain.map(|domain| format!(", where `{domain}`"));
        let limits = floor.into_iter().chain(domain).collect::<String>();
        let (measured, bound) = ((ulps * 100.0).ceil() / 100.0, reference.ulps.unwrap_or_default());
        format!("{} {measured:.2} ({bound}{limits})", last_input(*overload))
    };
    let join = |items: &mut dyn Iterator<Item = String>| items.collect::<Vec<_>>().join("; ");
    let mut examples: Vec<String> =
        file.examples.iter().map(|example| format!("`{}`", example.text)).collect();
    examples.dedup();
    let law = |(law, dtypes): &(roneo_types::Law, Vec<DType>)| {
        format!("{} for {}", format!("{law:?}").to_lowercase(), type_list(dtypes))
    };
    let facts = [
        ("Also called", join(&mut op.aliases.iter().map(|alias| format!("`{alias}`")))),
        ("Results", join(&mut op.results.iter().map(|part| format!("[`{0}`](#{0})", table[*part].name)))),
        ("Types", if op.results.is_empty() { signatures(catalogue, id) } else { String::new() }),
        ("Vector", type_list(&vector_types)),
        ("Error", join(&mut errors.iter().filter(|(overload, _)| overload.op == id).map(error))),
        ("Derivative", join(&mut file.derivative_texts().map(|(by, rule)| format!("by {by}, `{rule}`")))),
        ("Laws", join(&mut op.laws.iter().map(law))),
        ("Examples", examples.join("; ")),
    ];
    let lines =
        facts.iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| format!("- {name}: {text}\n"));
    format!(
        "\n## {0}\n\n`{0}({1})`: {2}\n\n{3}",
        op.name,
        op.operands.join(", "),
        op.doc,
        lines.collect::<String>()
    )
}

/// The text of `docs/ops.md`.
pub fn reference_page(catalogue: &Catalogue, errors: &Errors) -> String {
    let sections = catalogue.ops().map(|op| section(catalogue, op, errors));
    std::iter::once(INTRODUCTION.to_owned()).chain(sections).collect()
}
