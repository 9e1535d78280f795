//! Holds results against NumPy and mpmath, through `judge.py`.

use anyhow::Result;
use roneo_templates::Catalogue;
use roneo_types::{Overload, Scalar};
use serde::Deserialize;
use serde_json::json;

use crate::Results;

/// What the references say of one signature's results.
#[derive(Clone, Debug, Deserialize)]
pub struct Verdict {
    /// Whether NumPy or mpmath knows the op at all.
    pub judged: bool,
    /// The largest error in units in the last place, for an op that is not exact.
    pub ulps: Option<f64>,
    /// The first wrong result.
    pub failure: Option<String>,
}

fn column<'a>(values: impl Iterator<Item = &'a Scalar>) -> String {
    hex::encode(values.flat_map(Scalar::bytes).copied().collect::<Vec<u8>>())
}

pub fn judge(catalogue: &Catalogue, all: &[(Overload, Results)]) -> Result<Vec<Verdict>> {
    let table = catalogue.table();
    let request = |(overload, Results { cases, values }): &(Overload, Results)| {
        let (op, signature) = (&table[overload.op], table.signature(*overload));
        let columns: Vec<String> =
            (0..op.operands.len()).map(|at| column(cases.iter().map(|case| &case[at]))).collect();
        json!({
            "names": std::iter::once(&op.name).chain(&op.aliases).collect::<Vec<_>>(),
            "operands": op.operands,
            "signature": signature,
            "reference": catalogue.reference(*overload),
            "columns": columns,
            "results": column(values.iter()),
        })
    };
    roneo_reference::run(include_str!("judge.py"), &all.iter().map(request).collect::<Vec<_>>())
}
