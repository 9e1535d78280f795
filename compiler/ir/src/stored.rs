//! The stored form of a graph or a kernel. It names each op by the id in its file, so any later archive reads it.

use std::collections::BTreeSet;

use roneo_types::{OpId, OpTable, Overload, Signature};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Rises whenever a stored type changes other than by a new last variant.
const VERSION: u32 = 1;

/// What an overload meant to the writer.
#[derive(Serialize, Deserialize)]
struct Meaning {
    overload: Overload,
    stable_id: u32,
    /// For messages only.
    name: String,
    signature: Signature,
}

/// `magic`, then in postcard's encoding the version, the overloads that are used, and the body.
pub(crate) fn write(
    magic: &[u8; 8],
    ops: &OpTable,
    used: BTreeSet<Overload>,
    body: &impl Serialize,
) -> Vec<u8> {
    let meaning = |overload: Overload| Meaning {
        overload,
        stable_id: ops[overload.op].stable_id,
        name: ops[overload.op].name.clone(),
        signature: ops.signature(overload).clone(),
    };
    let meanings: Vec<Meaning> = used.into_iter().map(meaning).collect();
    postcard::to_extend(&(VERSION, meanings, body), magic.to_vec()).expect("plain data goes into a vector")
}

/// The writer's overloads, each with the reader's.
pub(crate) struct Translation(FxHashMap<Overload, Overload>);

impl Translation {
    pub fn apply(&self, overload: &mut Overload) -> Result<()> {
        *overload = *self.0.get(overload).ok_or_else(|| damaged("an op is not listed"))?;
        Ok(())
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Malformed(format!("the stored program is damaged: {cause}"))
}

/// The body, whose overloads are still the writer's.
pub(crate) fn read<T: DeserializeOwned>(
    magic: &[u8; 8],
    ops: &OpTable,
    bytes: &[u8],
) -> Result<(T, Translation)> {
    let bytes = bytes.strip_prefix(magic).ok_or_else(|| damaged("it does not start as one does"))?;
    let (version, bytes) = postcard::take_from_bytes::<u32>(bytes).map_err(damaged)?;
    if version != VERSION {
        return Err(Error::Malformed(format!(
            "the stored program has format version {version}, and this Roneo reads {VERSION}: upgrade Roneo"
        )));
    }
    let ((meanings, body), rest) = postcard::take_from_bytes::<(Vec<Meaning>, T)>(bytes).map_err(damaged)?;
    if !rest.is_empty() {
        return Err(damaged("bytes follow its end"));
    }
    let translate = |Meaning { overload, stable_id, name, signature }| {
        let op = ops.ops.iter().position(|op| op.stable_id == stable_id);
        let own = op.and_then(|op| ops.overload(OpId(op as u16), &signature.inputs, signature.output));
        let lacking = || {
            Error::Name(format!(
                "the stored program uses `{name}` (id {stable_id}) as {signature}, which these ops lack: use the catalogue that it was made with"
            ))
        };
        Ok((overload, own.ok_or_else(lacking)?))
    };
    Ok((body, Translation(meanings.into_iter().map(translate).collect::<Result<_>>()?)))
}
