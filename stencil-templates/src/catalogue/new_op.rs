//! Writes the first version of an op file.

use super::{Catalogue, CatalogueError, entry, unreadable};

/// Roneo's own ops keep below this id, so that a later release cannot clash with a user's.
const FIRST_USER_ID: u32 = 10_000;

impl Catalogue {
    /// The text of a commented file for a new op, which builds and conforms as it is.
    ///
    /// # Errors
    /// If `name` is taken, or is no name.
    pub fn new_op_file(&self, name: &str, is_built_in: bool) -> Result<String, CatalogueError> {
        let path = format!("ops/{name}.toml");
        entry::identifier(name).map_err(|message| unreadable(&path, message))?;
        if let Some(op) = self.table.find(name) {
            return Err(unreadable(
                &self.file(op).path,
                format!("the name `{name}` is taken; choose another"),
            ));
        }
        let after_last = self.table.ops.iter().map(|op| op.stable_id.saturating_add(1)).max().unwrap_or(1);
        let id = if is_built_in { after_last } else { after_last.max(FIRST_USER_ID) };
        Ok(include_str!("new_op.toml").replace("@ID@", &id.to_string()).replace("@NAME@", name))
    }
}
